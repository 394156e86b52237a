//! Every kind of finding. docs/findings.md says when each is reported.

use serde::{Deserialize, Serialize};

use super::{Description, Level};

macro_rules! catalog {
    ($($level:ident $check:ident $name:literal $rule:literal $fix:literal)*) => {
        /// One kind of finding. Users allow and deny it by name, so names never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub enum Check { $($check,)* }

        impl Check {
            pub const ALL: &[Self] = &[$(Self::$check,)*];

            pub fn description(self) -> Description {
                let (name, default_level, rule, fix) = match self {
                    $(Self::$check => ($name, Level::$level, $rule, $fix),)*
                };
                Description { name, default_level, rule, fix }
            }
        }
    };
}

catalog! {
    // On buffers and visibility.
    Deny SourceReuse "source-reuse"
        "BUF-1: the NIC may read a source buffer at any time until its request is retired"
        "poll the request's completion before changing its buffer, or send it inline"
    Deny EarlyResult "early-result"
        "BUF-4: a receive, READ or atomic buffer is undefined from its post until its completion"
        "read the buffer after polling its completion, and post it again only when done with it"
    Deny StaleRead "stale-read"
        "VIS-2: a WRITE's completion does not mean that its bytes are in the target's memory"
        "send the notice on the same QP (SEND or WRITE_WITH_IMM), or READ the last byte back first"
    Deny LateWrite "late-write"
        "VIS-2: a WRITE's bytes may reach the target's memory after its completion"
        "hand the memory on only after a notice on the same QP, or after the writer has READ it back"
    Deny DataRace "data-race"
        "BUF-7: a peer's request may reach these bytes as soon as the peer knows that it may post it"
        "announce bytes only after the request that fills them, and release or reuse them only when both sides are done"
    Deny MissingFence "missing-fence"
        "ORD-2: a request without IBV_SEND_FENCE may pass an earlier READ or atomic of its QP"
        "set IBV_SEND_FENCE on the later request, or poll the earlier one's completion first"

    // On calls.
    Deny IgnoredPostError "ignored-post-error"
        "POST-1: a request that a post call refuses is dropped, and so are those behind it"
        "check every post's result; on ENOMEM, poll the CQ and post again from bad_wr"
    Deny RepostedList "reposted-list"
        "POST-1: when a list is refused, the requests before bad_wr are queued and will run"
        "post again from bad_wr, not from the head of the list"
    Deny SendQueueOverrun "send-queue-overrun"
        "CAP-4: a send holds its slot until its completion, or a later one, has been polled"
        "count every send, signaled or not, against max_send_wr, and poll before posting more"
    Deny UnsignaledSends "unsignaled-sends"
        "CAP-4: only polling a later completion frees the slot of an unsignaled send"
        "signal at least one send in every max_send_wr, and poll its completion"
    Deny ReceiveQueueOverrun "receive-queue-overrun"
        "CAP-5: a receive holds its slot until its completion has been polled"
        "post no more receives than the queue's depth, and repost one for each completion"
    Deny MissingReceive "missing-receive"
        "RC-9: a SEND or WRITE_WITH_IMM needs a receive to be posted at the peer"
        "keep a receive posted for all that the peer may send: post them before it can, replace each that is used, and count any credits by them"
    Deny LimitExceeded "limit-exceeded"
        "CAP-8: sizes and depths are limited by the device, by the queue and by the peer's QP"
        "ask for no more than ibv_query_device and ibv_query_port allow, and use no more of a queue than its create returns"
    Deny AttributeRange "attribute-range"
        "QP-12: timeout and min_rnr_timer have 5 bits, and retry_cnt and rnr_retry have 3"
        "keep the timers, which are exponents and codes, to 31 and the retry counts to 7"
    Deny CqOverrun "cq-overrun"
        "CQ-3: a completion for a full CQ kills the CQ, and then every QP that needs it"
        "make the CQ as deep as all of its send and receive queues together"
    Deny ConcurrentPoll "concurrent-poll"
        "CQ-11: a SINGLE_THREADED CQ has no lock"
        "hold a lock from ibv_start_poll to ibv_end_poll, or create the CQ without that flag"
    Deny LostWakeup "lost-wakeup"
        "CQ-4: arming a CQ asks for one event, for a completion that has yet to arrive"
        "on each wake-up fetch every event, arm the CQ, and then poll it until it is empty"
    Deny MissingAck "missing-ack"
        "CQ-8: destroying a CQ, QP, SRQ or rdma_cm id waits until its events are acknowledged"
        "acknowledge each fetched event, on every path, to the object that it came from and before destroying that"
    Deny SurplusAck "surplus-ack"
        "CQ-8: destroying a CQ, QP or SRQ waits until its acknowledgements equal its events"
        "acknowledge each fetched event once, to the object that it came from"
    Deny UseAfterDestroy "use-after-destroy"
        "FL-6: destroying a QP, CQ or SRQ frees it, whichever threads still use it"
        "destroy a queue once and after its last use; first stop and join any other thread that uses it"
    Deny DeregisteredInUse "deregistered-in-use"
        "MR-7: deregistering succeeds with work in flight, and that work then fails"
        "keep the region until its requests have completed or been flushed, also after a timeout; once it is registered again, use its new keys"
    Deny FreedInUse "freed-in-use"
        "BUF-4: the NIC owns a posted buffer until its request is retired"
        "keep the buffer until its request has completed or been flushed, also after a timeout"
    Deny DanglingWrId "dangling-wr-id"
        "FL-1: a request gives its wr_id back in a completion, even if it timed out or was flushed"
        "free what wr_id points to only when its completion has been polled"
    Deny UndefinedField "undefined-field"
        "ERR-18: a failed completion defines only wr_id, status, qp_num and vendor_err"
        "keep a request's type in the request itself"
    Deny StaleRegistration "stale-registration"
        "MR-5: a region keeps the pages that it pinned, whatever is mapped at its address later"
        "deregister, and drop the cached entry, before munmap, mremap, madvise or free"
    Deny MixedAtomics "mixed-atomics"
        "ATM-2: a NIC's atomic is not atomic against a CPU's stores, or another QP's WRITE"
        "update the word only through the NIC, by a loopback QP on its own host"

    // On processes.
    Deny ChildCrash "child-crash"
        "a fault or an abort in any process fails the run"
        "if the program means to crash a child, as a death test does, allow child-crash"

    // On runs that pass, but not as they were meant to.
    Warn NoWork "no-work"
        "a run that posts no request tests no RDMA"
        "see whether the program skipped itself or took TCP, as Debian's Open MPI does unless it gets `--mca pml ucx` and a ConnectX; if it is meant to post nothing, allow no-work"
    Warn RefusedDestroy "refused-destroy"
        "QP-17: an object that others still use is not destroyed, and so it leaks"
        "destroy QPs before their CQs, and all else before its PD; check each call's result"
    Warn LongRnrWait "long-rnr-wait"
        "RC-10: a SEND that finds no receive waits for the peer's min_rnr_timer, of which 0 is 655 ms"
        "post receives before the peer can send, and again as they are used up"
    Warn MissingKeepalive "missing-keepalive"
        "CM-14: a host that crashes sends no FIN, so TCP notices only when it has something to send"
        "set SO_KEEPALIVE and TCP_KEEPIDLE on the connection, or give the wait a timeout"

    // On portability: a ConnectX forgives these, and the specification does not.
    Warn UnreadGrant "unread-grant"
        "CAP-1†: a device need grant no more than the capacities that were asked for"
        "ask for all that the program uses, or use what the create call writes back"
    Warn ZeroReadDepth "zero-read-depth"
        "CAP-7†: a ConnectX rounds READ depths up, and others may take them as given"
        "set max_rd_atomic to at least 1; under rdma_cm, both initiator_depth and the peer's responder_resources"
    Warn AhLifetime "ah-lifetime"
        "UD-6†: an address handle must outlive the requests that use it"
        "destroy the address handle after their completions"
    Warn SwappedKeys "swapped-keys"
        "MR-3†: a region's lkey and rkey are equal on a ConnectX, and need not be elsewhere"
        "put the lkey in SGEs, and give the rkey to the peer"
    Warn LateArming "late-arming"
        "CQ-5†: completions that are already in a CQ when it is armed need not raise an event"
        "poll the CQ once more after arming it, before waiting"
    Warn AtomicLength "atomic-length"
        "ATM-4†: an atomic's result buffer must have 8 bytes; a ConnectX writes 8 regardless"
        "give the atomic one SGE of exactly 8 bytes"
    Warn ReceiveOverhang "receive-overhang"
        "ERR-23†: a receive SGE that runs past its region may fail even if the message fits"
        "register all of the buffer, or shorten the SGE"
    Warn WriteOrder "write-order"
        "VIS-6†: seeing a WRITE need not mean that an earlier one is in memory"
        "announce the data by a SEND, a WRITE_WITH_IMM or an atomic"
    Warn ReadAsFlush "read-as-flush"
        "VIS-8†: a READ need flush only the earlier WRITEs to the bytes that it reads"
        "READ back the bytes that were written, or send the notice on the same QP"
    Warn CrossQpOrder "cross-qp-order"
        "XQP-3†: a request on another QP of the same NIC may pass a completed WRITE"
        "send the notice on the QP that carried the data"
    Warn ByteOrder "byte-order"
        "MSG-1†: the bytes of one message may be placed in any order"
        "wait for a receive completion, or for a flag in a later WRITE"
}
