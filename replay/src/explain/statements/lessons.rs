//! Every rule that the diagnosis cites, by its id in docs/semantics.md.
//!
//! A help has to fit whichever line of the program is wrong, so it names each way out. What the
//! program has assumed is said only where the run shows the mistake itself.

#[derive(Clone, Copy, Default)]
pub(in crate::explain) struct Lesson {
    pub rule: Option<&'static str>,
    pub help: Option<&'static str>,
    pub assumed: Option<&'static str>,
}

macro_rules! lessons {
    ($($name:ident $rule:literal $(help $help:literal $(assumed $assumed:literal)?)?;)*) => {$(
        pub(super) const $name: Lesson = {
            let help = [$($help)?].first().copied();
            let assumed = [$($($assumed)?)?].first().copied();
            Lesson { rule: Some($rule), help, assumed }
        };
    )*};
}

lessons! {
    OVERSIZE "RC-16: ibv_modify_qp takes a path MTU above the port's active MTU, and packets that \
        are too large then vanish; small messages still work"
        help "set path_mtu on both sides to the smaller active_mtu (ibv_query_port) of the two \
            ports"
        assumed "that the path carries packets of that size";
    UNEQUAL_MTUS "RC-17: with unequal path MTUs, only messages that fit the smaller work"
        help "use one path_mtu on both sides, at most the smaller active_mtu of the two ports";
    OUTAGE "RC-7: once retry_cnt retries have timed out, the request fails and its QP enters ERR"
        help "to outlast an outage raise timeout or retry_cnt, or handle status 12 by connecting a \
            new QP and sending again"
        assumed "that the link delivers again within timeout and retry_cnt";
    UNREADY_PEER "RC-18: a QP in RESET or INIT drops packets without a word"
        help "have the peer's QP in RTR (and RTS) whenever the sender may post"
        assumed "that the peer's QP reaches RTR before the first request is sent to it";
    STOPPED_PEER "RC-18: a packet is dropped without a word if its QP is absent or in ERR"
        help "keep that QP until the sender is done with it, or treat status 12 as the peer having \
            gone";
    WRONG_PEER "RC-18: a packet is dropped without a word if its QP is absent or connected \
        elsewhere"
        help "give each QP the other's present GID or LID and QP number";
    WRONG_PSN "RC-1: sq_psn must equal the peer's rq_psn"
        help "exchange the first PSNs for each connection; sq_psn is the very one that a side has \
            sent, and rq_psn the one that it got";
    NO_RECEIVE "RC-9, RC-11: a SEND or WRITE_WITH_IMM needs a receive at the peer; without one it \
        is tried rnr_retry more times, and 7 means for ever"
        help "have a receive posted at that QP for each such request before it is sent; to wait \
            out a slow receiver, set rnr_retry to 7 and min_rnr_timer above 0";
    RNR_TIMER "RC-10: an RNR NAK carries the responder's min_rnr_timer, in which 0 is the longest \
        wait, 655 ms, and 1 the shortest; rdma_cm sets 0";
    PAGE_FAULT "ODP-3: a NIC that lacks a page answers with an RNR NAK while it gets it"
        help "allow RNR retries, or prefetch the pages with ibv_advise_mr";
    SHORT_RECEIVE "ERR-14, UD-2: a message must fit the oldest posted receive, and a datagram \
        needs 40 bytes more"
        help "make every receive as long as any message that may take it, with any header, or send less";
    QP_RIGHTS "ERR-10, MR-2: remote access needs the right on the responder's QP as well as on the \
        key"
        help "add the right to the responder's qp_access_flags";
    TOO_MANY_FETCHES "RC-15: beyond the peer's max_dest_rd_atomic, a READ or an atomic fails"
        help "exchange the depths, and keep max_rd_atomic within the peer's max_dest_rd_atomic";

    WRONG_KEY "MR-2: an lkey goes in SGEs, and an rkey to the peer";
    ENDED_KEY "MR-7: a key ends with its region or its process, even with work in flight"
        help "keep a region for as long as its key is used, and use the new key once it is \
            registered again";
    KEY_RIGHTS "MR-1, MR-2: whatever the NIC writes locally needs LOCAL_WRITE, and remote access \
        needs its own right"
        help "give the key that right, or use one that has it";
    OTHER_DOMAIN "MR-2, SRQ-2: a key serves only the protection domain of its region"
        help "use the key of a region in the protection domain of the QP, or of its SRQ for a \
            receive";
    OUT_OF_RANGE "MR-2: a key serves only its own range"
        help "make the request lie inside what its key covers: mend its address, length or \
            key, or cover more";

    NO_FETCH_DEPTH "RC-14, CM-9: beyond max_rd_atomic READs and atomics in flight, the send queue \
        waits; under rdma_cm that is the accept's responder_resources for the side that connects, \
        and its initiator_depth for the other";
    DRAINED "QP-15: SQD finishes what has started, and holds the rest";
    DROPPED "UC-1, UD-1, UD-3: a UC or UD send completes when it has left, and what is lost or \
        cannot be taken is dropped; a remote_qkey with bit 31 stands for the sender's own qkey";
    DISCARDED "FL-6: RESET and destroy discard unfinished requests without completions; ERR \
        flushes them with one each";
    ONE_EVENT "CQ-4, CQ-6: arming a CQ asks for one event, for a completion that has yet to arrive; \
        solicited arming counts only failures and messages sent with IBV_SEND_SOLICITED";
    UNSIGNALED "CAP-6: a send that succeeds gives a completion only if it is signaled";
    GRH "UD-2: a datagram's payload starts 40 bytes into its buffer";
    NO_KEEPALIVE "RC-21: there is no keepalive, so a side that only waits need never hear that its \
        peer or its link has gone"
        help "watch for asynchronous events, and give the wait a deadline or send a heartbeat";
    FREED_REQUEST "FL-1, FL-7: every outstanding request gives a completion of its own, even when \
        its QP fails, and destroying the QP need not remove those"
        help "count outstanding requests, and free them only once all their completions, flushed \
            ones too, have been polled"
        assumed "that no completion of a request comes once it is freed";
    UNDEFINED_FIELD "ERR-18: a failed completion defines only wr_id, status, qp_num and vendor_err"
        help "unless status is IBV_WC_SUCCESS, read only wr_id, status, qp_num and vendor_err; \
            keep a request's type in the request itself"
        assumed "that a completion's fields are valid whatever its status is";

    NOTICE_ELSEWHERE "VIS-2, XQP-2: a WRITE's completion means that the peer's NIC has accepted \
        it, not that its bytes are in memory, and only its own QP is ordered behind them"
        help "send the notice on the QP that carried the WRITE (a SEND, or make it a \
            WRITE_WITH_IMM) and wait for that receive; or READ the last byte back on that QP, and \
            wait for the READ, before sending the notice"
        assumed "that the WRITE is in memory before its target gets the notice";
    NOTICE_BEHIND "VIS-6: seeing a WRITE need not mean that an earlier one is in memory"
        help "announce the data by a SEND or a WRITE_WITH_IMM on the same QP, and wait for that \
            receive"
        assumed "that the WRITE is in memory before its target gets the notice";
    RELAXED "VIS-2, VIS-7, VIS-9: with IBV_ACCESS_RELAXED_ORDERING, neither a WRITE's completion \
        nor a later WRITE or READ of other bytes means that it is in memory"
        help "announce the data by a SEND or a WRITE_WITH_IMM on the same QP, and wait for that \
            receive"
        assumed "that the WRITE is in memory before its target gets the notice";
    TORN "MSG-1, MSG-2, VIS-7: the bytes of one WRITE are placed piece by piece; only some NICs \
        keep them in address order, and none under relaxed ordering"
        help "wait for a receive completion (make it a WRITE_WITH_IMM, or put a SEND behind it); a \
            flag must go in a later WRITE of its own, to a region without relaxed ordering"
        assumed "that once some of a WRITE's bytes are in memory, so are the others";
    UNFENCED "ORD-2, ORD-7, ORD-8: only a READ is sure to follow a READ or an atomic; any other \
        request may read its buffer, or take effect at the peer, first"
        help "set IBV_SEND_FENCE on the request that needs it done, or poll its completion before \
            posting that";
    SPLIT_READ "MSG-4: a READ is no snapshot: it samples cache lines at different times, in any \
        order"
        help "guard the data by a checksum or a version in each cache line, and READ again on a \
            mismatch";
    MIXED_ATOMICS "ATM-2: a NIC's atomic excludes other atomics through the same NIC, but not \
        CPUs, other NICs or WRITEs"
        help "update the word only by atomics through one NIC, with a loopback QP on its own host";
    SHORT_READ "TCP is a stream, so a read may return only a part of a write"
        help "read in a loop until the whole message is there, each time past what has come";
    LOST_DATAGRAM "UC-1, UD-1: a UC or UD message may be lost, and nobody is told; one that is \
        sent again because its answer was lost arrives twice"
        help "number the messages, send again after a timeout, and have the receiver answer a \
            number that it has seen without acting on it again";
    LATE_DATAGRAM "UD-1, RC-19: datagrams may be late or out of order, and QP numbers are used \
        again"
        help "put a connection id and a sequence number in each message, and drop those that do \
            not fit";
    SHORT_TIMEOUT "a healthy cluster may delay any message, completion or thread"
        help "wait for the event itself, or for longer";

    // A rerun proves the choice, and not that this very order matters. So these say "if".
    TWO_POSTERS "requests enter a queue in the order of their posts, and a thread may lose its CPU \
        at any time"
        help "if their order matters, hold one lock from where a thread fixes its message's place \
            in the order to its post";
    REPLY_FIRST "CQ-1: different queues have no order, so a reply's receive may complete before \
        the send that it answers"
        help "if the receive stands for the send's completion, retire the request, reuse its \
            buffer and reopen the window only once both have been polled";
    TWO_QUEUES "CQ-1, XQP-1, SRQ-1: only the sends of one QP complete in order, or the receives of \
        one; sharing a CQ or an SRQ orders nothing"
        help "if their order matters, tell completions apart by wr_id and accept them in any \
            order, or keep them to one direction of one QP";
    CM_ORDER "CM-4, CM-11: rdma_cm events come in no order with completions, sockets or the peer's \
        own calls; data may arrive even before ESTABLISHED"
        help "if their order matters, keep a state for each connection from rdma_accept or \
            rdma_connect on, and handle every event and completion in every state";
}
