//! A fault-injecting RDMA simulator with deterministic replay.
