/* Has libfabric register memory, and gives up. */
#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    static char buffer[4096];
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_mr *region;
    hints->fabric_attr->prov_name = strdup("verbs");
    hints->ep_attr->type = FI_EP_MSG;
    hints->mode = ~0ull;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info);
    fi_fabric(info->fabric_attr, &fabric, NULL);
    fi_domain(fabric, info, &domain, NULL);
    fi_mr_reg(domain, buffer, sizeof buffer, FI_SEND, 0, 0, 0, &region, NULL);
    abort();
}
