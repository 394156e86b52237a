/* Netlink and the interface ioctls show the loopback and one RoCE port. Takes the host's address. */
#include "check.h"
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

static in_addr_t ip_of(struct sockaddr *address)
{
	return ((struct sockaddr_in *)address)->sin_addr.s_addr;
}

static void through_libc(in_addr_t own)
{
	struct ifaddrs *all;
	char names[100] = "", name[IF_NAMESIZE];
	CHECK(getifaddrs(&all) == 0);
	for (struct ifaddrs *it = all; it; it = it->ifa_next) {
		if (it->ifa_addr->sa_family != AF_INET)
			continue;
		strcat(strcat(names, it->ifa_name), " ");
		CHECK(it->ifa_flags & IFF_RUNNING);
		if (!(it->ifa_flags & IFF_LOOPBACK))
			CHECK(ip_of(it->ifa_addr) == own &&
			      ip_of(it->ifa_netmask) == inet_addr("255.255.224.0"));
	}
	CHECK(strcmp(names, "lo eth0 ") == 0);
	CHECK(if_nametoindex("eth0") == 2 && if_nametoindex("eth1") == 0);
	CHECK(strcmp(if_indextoname(1, name), "lo") == 0);

	struct addrinfo hints = { .ai_flags = AI_ADDRCONFIG }, *found;
	CHECK(getaddrinfo("host1", "7471", &hints, &found) == 0);
	CHECK(found->ai_family == AF_INET && ip_of(found->ai_addr) == inet_addr("198.18.0.1"));
}

static void through_ioctls(int fd, in_addr_t own)
{
	struct ifreq all[4], one = { .ifr_name = "eth0" };
	struct ifconf list = { .ifc_len = sizeof all, .ifc_req = all };
	CHECK(ioctl(fd, SIOCGIFCONF, &list) == 0 && list.ifc_len == 2 * sizeof one);
	CHECK(strcmp(all[1].ifr_name, "eth0") == 0 && ip_of(&all[1].ifr_addr) == own);
	CHECK(ioctl(fd, SIOCGIFMTU, &one) == 0 && one.ifr_mtu == 1500);
	CHECK(ioctl(fd, SIOCGIFHWADDR, &one) == 0 && !memcmp(one.ifr_hwaddr.sa_data + 2, &own, 4));
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	one.ifr_data = (void *)&settings;
	CHECK(ioctl(fd, SIOCETHTOOL, &one) == 0 && ethtool_cmd_speed(&settings) == 100000);
	strcpy(one.ifr_name, "docker0");
	FAILS_WITH(ioctl(fd, SIOCGIFADDR, &one), ENODEV);
}

/* The index of the outgoing interface, or a negative errno. */
static int ask_route(int type, const char *destination)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct rtattr attribute;
		in_addr_t address;
	} request = { { sizeof request, type, NLM_F_REQUEST, 7, 0 }, { AF_INET, 32 },
		      { 8, RTA_DST }, inet_addr(destination) };
	struct nlmsghdr reply[64];
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	CHECK(send(fd, &request, sizeof request, 0) == sizeof request);
	CHECK(recv(fd, reply, sizeof reply, 0) > 0 && reply->nlmsg_seq == 7 && close(fd) == 0);
	if (reply->nlmsg_type == NLMSG_ERROR)
		return ((struct nlmsgerr *)NLMSG_DATA(reply))->error;
	int left = RTM_PAYLOAD(reply);
	for (struct rtattr *it = RTM_RTA(NLMSG_DATA(reply)); RTA_OK(it, left); it = RTA_NEXT(it, left))
		if (it->rta_type == RTA_OIF)
			return *(int *)RTA_DATA(it);
	return 0;
}

int main(int argc, char **argv)
{
	int pair[2];
	CHECK(argc == 2 && open_device());
	through_libc(inet_addr(argv[1]));
	through_ioctls(socket(AF_INET, SOCK_DGRAM, 0), inet_addr(argv[1]));
	CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	through_ioctls(pair[0], inet_addr(argv[1]));
	CHECK(ask_route(RTM_GETROUTE, "198.18.0.9") == 2);
	CHECK(ask_route(RTM_GETROUTE, argv[1]) == 1);
	CHECK(ask_route(RTM_GETROUTE, "192.0.2.1") == -ENETUNREACH);
	CHECK(ask_route(RTM_NEWROUTE, "192.0.2.1") == -EPERM);
	FAILS_WITH(socket(AF_NETLINK, SOCK_RAW, NETLINK_AUDIT), EPROTONOSUPPORT);
}
