//! What a test expects, in a few words.

use super::*;

/// The highest value of any draw.
pub const TOP: u32 = u32::MAX;
pub const MICROSECOND: Duration = Duration::from_micros(1);
pub const MILLISECOND: Duration = Duration::from_millis(1);

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Outcome<T>, errno: Errno, words: &str) {
    let refusal = outcome.unwrap_err();
    assert_eq!(refusal.errno, errno, "{refusal}");
    assert!(refusal.reason.contains(words), "{refusal}");
}

impl Rig {
    /// The `wr_id` and status number of each completion, once nothing more happens.
    pub fn results(&mut self, end: usize) -> Vec<(u64, u32)> {
        self.settle();
        self.poll(end)
            .iter()
            .map(|completion| (completion.wr_id, completion.status as u32))
            .collect()
    }

    #[track_caller]
    pub fn succeeds(&mut self, end: usize) -> Completion {
        let completion = self.wait(end);
        assert_eq!((completion.status, &completion.cause), (Status::Success, &None));
        completion
    }

    /// The next completion has this status, and its cause these words.
    #[track_caller]
    pub fn fails(&mut self, end: usize, status: u32, words: &str) -> Completion {
        let completion = self.wait(end);
        let cause = completion.cause.as_ref().expect("it succeeded").to_string();
        assert_eq!(completion.status as u32, status, "{cause}");
        assert!(cause.contains(words), "{cause}");
        completion
    }

    /// A WRITE of 8 bytes fails for its key.
    #[track_caller]
    pub fn write_is_refused(&mut self, end: usize, remote: u64, rkey: Rkey, words: &str) {
        self.post(end, write(0, remote, 8).rkey(rkey));
        self.fails(end, 10, words);
    }

    /// Posts, and waits for success.
    #[track_caller]
    pub fn run(&mut self, end: usize, wr: Wr) -> Completion {
        self.post(end, wr);
        self.succeeds(end)
    }

    pub fn events(&mut self, end: usize) -> Vec<AsyncEventKind> {
        self.settle();
        let context = self.ends[end].context;
        std::iter::from_fn(|| Some(self.model.get_async_event(context).unwrap()?.kind)).collect()
    }

    pub fn notices(&mut self) -> Vec<Notice> {
        std::iter::from_fn(|| self.model.next_notice()).collect()
    }

    /// From now on [`Self::notes`] and [`Self::sent`] tell what happens.
    pub fn noting(mut self) -> Self {
        self.model.keep_notes();
        self
    }

    pub fn notes(&mut self) -> Vec<Note> {
        self.settle();
        self.model.take_notes().into_iter().map(|(_, note)| note).collect()
    }

    /// The bursts that have left either host.
    pub fn sent(&mut self) -> Vec<Burst> {
        let burst = |note| if let Note::Sent(burst) = note { Some(burst) } else { None };
        self.notes().into_iter().filter_map(burst).collect()
    }

    pub fn free_slots(&self, queue: WorkQueue) -> u32 {
        self.model.post_limits(queue).unwrap().free_slots
    }

    #[track_caller]
    pub fn is_stuck(&mut self, words: &str) {
        self.settle();
        let stuck: Vec<_> = self.model.stuck_qps().iter().map(ToString::to_string).collect();
        assert!(matches!(&stuck[..], [only] if only.contains(words)), "{stuck:?}");
    }

    pub fn elapsed(&self) -> Duration {
        self.now - SimTime::ZERO
    }

    pub fn register(&mut self, end: usize, offset: u64, length: u64, access: Access) -> MrInfo {
        self.model.reg_mr(self.ends[end].pd, range(self.host(end), offset, length), access).unwrap()
    }

    pub fn deregister(&mut self, mr: MrInfo) -> Outcome {
        self.call(|model, env| model.dereg_mr(env, mr.id))
    }

    pub fn destroy(&mut self, end: usize) {
        let qp = self.ends[end].qp;
        self.call(|model, env| model.destroy_qp(env, qp)).unwrap();
    }
}
