//! What guests print, kept as lines.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use rdmasim_model::HostId;

use super::Kernel;
use crate::event::Event;
use crate::sys::Stream;

/// Longer lines are broken.
const LONGEST_LINE: usize = 64 << 10;
/// Beyond this the oldest lines go, since the last ones explain a failure.
const BYTES_KEPT: usize = 16 << 20;

/// A line that a guest printed, without its newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputLine {
    pub host: HostId,
    pub stream: Stream,
    pub text: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Output {
    lines: VecDeque<OutputLine>,
    bytes: usize,
    unfinished: BTreeMap<(HostId, Stream), Vec<u8>>,
    dropped: u64,
    /// All bytes so far, kept or not.
    printed: u64,
}

fn weight(line: &OutputLine) -> usize {
    line.text.len() + size_of::<OutputLine>()
}

impl Output {
    fn add(&mut self, host: HostId, stream: Stream, bytes: &[u8]) {
        self.printed += bytes.len() as u64;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = self.unfinished.entry((host, stream)).or_default();
            let ended = piece.strip_suffix(b"\n");
            line.extend(ended.unwrap_or(piece));
            if ended.is_some() || line.len() >= LONGEST_LINE {
                let text = mem::take(line);
                self.push(OutputLine { host, stream, text });
            }
        }
    }

    fn push(&mut self, line: OutputLine) {
        self.bytes += weight(&line);
        self.lines.push_back(line);
        while self.bytes > BYTES_KEPT {
            self.bytes -= self.lines.pop_front().as_ref().map_or(self.bytes, weight);
            self.dropped += 1;
        }
    }

    pub fn printed(&self) -> u64 {
        self.printed
    }

    pub fn lines(&self) -> impl Iterator<Item = &OutputLine> {
        self.lines.iter()
    }

    /// The lines after the first `seen`, which it then counts too.
    pub fn lines_since(&self, seen: &mut u64) -> impl Iterator<Item = &OutputLine> {
        let all = self.dropped + self.lines.len() as u64;
        let new = all.saturating_sub(mem::replace(seen, all)) as usize;
        self.lines.range(self.lines.len().saturating_sub(new)..)
    }

    pub fn forget(&mut self, host: HostId) {
        self.unfinished.retain(|(from, _), _| *from != host);
        self.lines.retain(|line| line.host != host);
        self.bytes = self.lines.iter().map(weight).sum();
    }

    /// Whether a line on the host's standard error holds `words`.
    pub fn has_complained(&self, host: HostId, words: &str) -> bool {
        let mut lines =
            self.lines.iter().filter(|it| (it.host, it.stream) == (host, Stream::Stderr));
        lines.any(|line| String::from_utf8_lossy(&line.text).contains(words))
    }

    /// Its last line on standard error, or else on standard output.
    pub fn last_words(&self, host: HostId) -> Option<String> {
        [Stream::Stderr, Stream::Stdout].into_iter().find_map(|stream| {
            let whole = self.lines.iter().rev().filter(|it| (it.host, it.stream) == (host, stream));
            let mut lines =
                self.unfinished.get(&(host, stream)).into_iter().chain(whole.map(|it| &it.text));
            let last = lines.find(|text| !text.trim_ascii().is_empty())?;
            Some(String::from_utf8_lossy(last.trim_ascii()).into_owned())
        })
    }

    fn into_lines(mut self) -> Vec<OutputLine> {
        for ((host, stream), text) in mem::take(&mut self.unfinished) {
            if !text.is_empty() {
                self.push(OutputLine { host, stream, text });
            }
        }
        if let Some(first) = self.lines.front().filter(|_| self.dropped > 0) {
            let text = format!("[rdmasim dropped {} earlier lines]", self.dropped).into_bytes();
            self.lines.push_front(OutputLine { host: first.host, stream: Stream::Stderr, text });
        }
        self.lines.into()
    }
}

impl Kernel<'_> {
    pub fn output(&self) -> &Output {
        &self.output
    }

    pub fn take_output(&mut self) -> Vec<OutputLine> {
        mem::take(&mut self.output).into_lines()
    }

    /// Adds a line of rdmasim's own to what the host prints. It is no part of the trace.
    pub fn log(&mut self, host: HostId, text: &str) {
        let text = format!("[rdmasim] {text}").into_bytes();
        self.output.push(OutputLine { host, stream: Stream::Log, text });
    }

    pub fn print(&mut self, host: HostId, stream: Stream, bytes: Vec<u8>) {
        self.recorder.output(self.now, host, &bytes);
        self.output.add(host, stream, &bytes);
        self.emit_detail(|| Event::Printed { host, stream, bytes });
    }
}
