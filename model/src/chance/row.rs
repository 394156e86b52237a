//! What a row of the table of choices holds, and all that follows from it.

use std::time::Duration;

use super::Choice;
use super::delays::Delays;

/// What it takes for a seed to draw a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// No fault: it shapes a run, or says what is checked.
    Setting,
    /// A healthy cluster may do this.
    Legal,
    /// A fault that heals, so that a program can recover from it.
    Transient,
    /// A program may give up on this.
    Harsh,
}

/// Kinds of choice that a seed treats alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Always a uniform value.
    Entropy,
    /// When the bytes of an accepted WRITE reach memory. The top value is the latest.
    Placement,
    /// Kept rare, or runs would be little but retransmissions.
    Loss,
    /// The values are alternatives and not amounts, so a seed takes them all alike.
    Shape,
    Timing,
    /// Outlasts every other delay, so it is never so frequent that it would hide them.
    Hold,
    /// Which thread runs first.
    Priority,
    /// Where a thread is interrupted between calls. A run of any length has only a few.
    Interruption,
    /// A seed aims a few of these at the occasions that a run offers.
    Harsh,
}

/// Whom a choice befalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victim {
    /// Nobody: it sets the run up.
    Nobody,
    /// The start of a host.
    Start,
    Thread,
    /// What a socket sends.
    Segment,
    /// A QP's request, packet, completion or event. The entity is the QP, by its number.
    Traffic,
    /// What an rdma_cm id sends or looks up. The entity is the id, by its number.
    CmMessage,
    /// A socket's or an rdma_cm id's attempt to reach a peer.
    Connection,
    /// A verbs or rdma_cm call.
    Call,
    /// It needs no message or call to befall, so a script can make it strike at any time.
    Struck(Part),
}

/// The part of a host that a fault strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Host,
    /// One port, or the NIC that has it.
    Port,
    /// The way to one peer, or to all.
    Path,
    /// One QP, or all that are connected to a peer.
    Qp,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    class: Class,
    family: Family,
    victim: Victim,
    delays: Option<&'static Delays>,
    may_fizzle: bool,
    is_endless_in_scripts: bool,
    mild_form: Option<Choice>,
}

pub(super) const fn setting(family: Family, victim: Victim) -> Row {
    Row { class: Class::Setting, ..legal(family, victim) }
}

pub(super) const fn legal(family: Family, victim: Victim) -> Row {
    assert!(!matches!(family, Family::Harsh), "only a harsh fault is aimed");
    Row {
        class: Class::Legal,
        family,
        victim,
        delays: None,
        may_fizzle: false,
        is_endless_in_scripts: false,
        mild_form: None,
    }
}

pub(super) const fn transient(victim: Victim) -> Row {
    Row { class: Class::Transient, ..harsh(victim) }
}

pub(super) const fn harsh(victim: Victim) -> Row {
    // What it strikes may be gone by then.
    let may_fizzle = matches!(victim, Victim::Struck(_));
    Row { class: Class::Harsh, family: Family::Harsh, may_fizzle, ..legal(Family::Timing, victim) }
}

impl Row {
    pub const fn lasting(self, delays: &'static Delays) -> Self {
        Self { delays: Some(delays), ..self }
    }

    pub const fn worsens(self, legal: Choice) -> Self {
        Self { mild_form: Some(legal), ..self }
    }

    pub const fn may_fizzle(self) -> Self {
        Self { may_fizzle: true, ..self }
    }

    pub const fn endless_in_scripts(self) -> Self {
        Self { is_endless_in_scripts: true, ..self }
    }
}

impl Family {
    pub fn of(choice: Choice) -> Self {
        choice.row().family
    }
}

impl Choice {
    pub fn class(self) -> Class {
        self.row().class
    }

    pub fn victim(self) -> Victim {
        self.row().victim
    }

    /// The legal fault that this one is a longer form of. That name stands for both in a list.
    pub fn mild_form(self) -> Option<Self> {
        self.row().mild_form
    }

    pub fn is_fault(self) -> bool {
        self.class() != Class::Setting
    }

    /// Whether a healthy cluster never does this.
    pub fn is_harsh(self) -> bool {
        self.class() > Class::Legal
    }

    /// Whether a seed should make at most a few in a hundred of these draws non-zero.
    /// No rate breaks a correct program, but each costs a millisecond and a retransmission.
    pub fn is_rare(self) -> bool {
        Family::of(self) == Family::Loss
    }

    /// Whether a draw that is not 0 may yet change nothing.
    pub fn may_fizzle(self) -> bool {
        self.row().may_fizzle
    }

    /// Whether it happens to a host as a whole, and needs no message or call to befall.
    pub fn strikes_host(self) -> bool {
        matches!(self.victim(), Victim::Struck(_))
    }

    pub fn is_about_time(self) -> bool {
        self.row().delays.is_some()
    }

    /// The bound of a choice that is about time, or that only happens or not.
    pub fn levels(self) -> u32 {
        self.row().delays.map_or(2, |delays| delays.len() as u32)
    }

    /// The bound that keeps it from lasting longer than `longest`.
    pub fn levels_within(self, longest: Duration) -> u32 {
        (0..self.levels()).take_while(|&value| self.delay(value) <= longest).count() as u32
    }

    /// Zero if the choice is not about time.
    pub fn delay(self, value: u32) -> Duration {
        let at = |all: &Delays| all[(value as usize).min(all.len() - 1)];
        Duration::from_micros(self.row().delays.map_or(0, at))
    }

    /// How long it lasts if a script does not say. [`Duration::MAX`] if it never heals.
    pub fn scripted_length(self) -> Duration {
        if self.row().is_endless_in_scripts { Duration::MAX } else { self.delay(u32::MAX) }
    }

    /// What a non-zero value means, as a phrase.
    pub fn describe(self, value: u32) -> String {
        self.describe_lasting(value, self.delay(value))
    }

    /// The same with any length of time, as a script may give.
    pub fn describe_lasting(self, value: u32, length: Duration) -> String {
        let span = if length == Duration::MAX { "good".into() } else { format!("{length:?}") };
        self.words(value, length.as_micros(), &span)
    }
}
