/* Prints all that libibverbs computes without a device. Given that text, checks it instead. */
#define _GNU_SOURCE
#include "connect.h"
#include <string.h>

void ibv_copy_qp_attr_from_kern(void *, void *), ibv_copy_ah_attr_from_kern(void *, void *);
void ibv_copy_path_rec_from_kern(void *, void *), ibv_copy_path_rec_to_kern(void *, void *);

/* Which byte of the source goes where. The zeros are the kernel's reserved bytes. */
static void print_copy(FILE *out, void (*copy)(void *, void *), int address_at)
{
    _Alignas(8) unsigned char from[160], to[160] = {0};
    for (int i = 0; i < 160; i++)
        from[i] = i + 1;
    if (address_at >= 0)
        from[address_at + 23] = from[address_at + 31] = from[address_at + 55] = from[address_at + 63] = 0;
    copy(to, from);
    for (int i = 0; i < 160; i++)
        fprintf(out, "%d%c", to[i], i == 159 ? '\n' : ' ');
}

int main(int argc, char **argv)
{
    char *text;
    FILE *out = open_memstream(&text, &(size_t){0});
    for (int i = -1; i < 25; i++) {
        fprintf(out, "%s; %s; %s; ", ibv_wc_status_str(i), ibv_node_type_str(i), ibv_port_state_str(i));
        fprintf(out, "%s; ", i <= IBV_EVENT_WQ_FATAL ? ibv_event_type_str(i) : "");
        int multiple = ibv_rate_to_mult(i), megabits = ibv_rate_to_mbps(i);
        fprintf(out, "%d %d %d %d\n", multiple, megabits, mult_to_ibv_rate(multiple), mbps_to_ibv_rate(megabits));
    }
    print_copy(out, ibv_copy_ah_attr_from_kern, 0);
    print_copy(out, ibv_copy_qp_attr_from_kern, 40);
    print_copy(out, ibv_copy_path_rec_from_kern, -1);
    print_copy(out, ibv_copy_path_rec_to_kern, -1);
    fclose(out);
    fputs(text, stdout);
    if (argc > 1) {
        open_nic(0);
        CHECK(strcmp(text, argv[1]) == 0);
    }
}
