//! The end of a worker's log.

/// The most that is kept, whatever the coordinator asks for.
const MAX_LIMIT: usize = 64 << 10;

pub(super) struct Tail {
    /// Up to twice `limit`, so that it is seldom shifted.
    text: String,
    limit: usize,
    /// Bytes ever added.
    end: u64,
    /// How many of those the coordinator has been sent.
    sent: u64,
}

impl Tail {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            text: String::new(),
            limit: limit.min(MAX_LIMIT),
            end: 0,
            sent: 0,
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.end += text.len() as u64;
        if self.text.len() > 2 * self.limit {
            self.text.drain(..self.start_of_last(self.limit));
        }
    }

    /// What is new and still kept.
    pub(super) fn take_unsent(&mut self) -> String {
        let unsent = (self.end - self.sent).min(self.limit as u64);
        self.sent = self.end;
        self.text[self.start_of_last(unsent as usize)..].to_owned()
    }

    /// Has all that is kept sent again.
    pub(super) fn rewind(&mut self) {
        self.sent = 0;
    }

    /// Where the whole characters within the last `bytes` begin.
    fn start_of_last(&self, bytes: usize) -> usize {
        let start = self.text.len().saturating_sub(bytes);
        self.text.ceil_char_boundary(start)
    }
}
