//! What a socket has received, and its guest has not yet read.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use super::{Address, SocketId};

/// Descriptors on their way through a Unix socket (`SCM_RIGHTS`).
pub type Rights = Vec<Rc<OwnedFd>>;

/// A datagram, or the bytes of a stream that arrived together.
#[derive(Clone, Default)]
pub struct Message {
    pub bytes: Vec<u8>,
    pub source: Option<Address>,
    pub rights: Rights,
    /// A Unix socket, which gets room once this has been read.
    pub(super) sender: Option<SocketId>,
}

#[derive(Clone, Default)]
pub struct Inbox {
    messages: VecDeque<Message>,
    /// How much of the first message has been read.
    offset: usize,
    bytes: usize,
}

impl Inbox {
    pub(super) fn has_descriptors(&self) -> bool {
        self.messages.iter().any(|message| !message.rights.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn messages(&self) -> usize {
        self.messages.len()
    }

    pub fn first(&self) -> Option<&Message> {
        self.messages.front()
    }

    /// Up to `most` bytes of a stream. They end with the first message that has descriptors.
    pub fn peek(&self, most: usize) -> (Vec<u8>, Rights) {
        let mut bytes = Vec::with_capacity(most.min(self.bytes));
        let mut offset = self.offset;
        for message in &self.messages {
            if bytes.len() == most {
                break;
            }
            let unread = &message.bytes[std::mem::take(&mut offset)..];
            bytes.extend(&unread[..unread.len().min(most - bytes.len())]);
            if !message.rights.is_empty() {
                return (bytes, message.rights.clone());
            }
        }
        (bytes, Rights::new())
    }

    pub(super) fn name_sender(&mut self, sender: SocketId, name: &Option<Address>) {
        let sent = self.messages.iter_mut().filter(|message| message.sender == Some(sender));
        sent.for_each(|message| message.source.clone_from(name));
    }

    pub(super) fn push(&mut self, message: Message) {
        self.bytes += message.bytes.len();
        self.messages.push_back(message);
    }

    pub(super) fn pop(&mut self) -> Option<Message> {
        let message = self.messages.pop_front()?;
        self.bytes -= message.bytes.len() - std::mem::take(&mut self.offset);
        Some(message)
    }

    /// Drops `count` bytes of a stream, and gives whether that has finished a message.
    pub(super) fn skip(&mut self, mut count: usize) -> bool {
        let before = self.messages.len();
        while let Some(first) = self.messages.front_mut().filter(|_| count > 0) {
            let unread = first.bytes.len() - self.offset;
            if count < unread {
                first.rights.clear();
                (self.offset, self.bytes) = (self.offset + count, self.bytes - count);
                break;
            }
            count -= unread;
            self.pop();
        }
        self.messages.len() < before
    }
}
