/* Has UCX set up its queues, and gives up. */
#include <stdlib.h>
#include <ucp/api/ucp.h>

int main(void)
{
    ucp_context_h context;
    ucp_worker_h worker;
    setenv("UCX_TLS", "rc_v", 1);
    ucp_init(&(ucp_params_t){ .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG }, NULL, &context);
    ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &worker);
    abort();
}
