//! What the real kernel says of a thread in `/proc`.

use std::fs;

pub struct RealStatus(String);

impl RealStatus {
    /// It has no fields if the thread is gone.
    pub fn of(real_tid: i32) -> Self {
        let status = fs::read(format!("/proc/{real_tid}/status")).unwrap_or_default();
        Self(String::from_utf8_lossy(&status).into_owned())
    }

    /// Each name with its value.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(":\t"))
    }
}

/// A field of the `stat` file in this directory of `/proc`, counted from the one after the name.
pub fn real_statistic(directory: &str, index: usize) -> Option<String> {
    let text = fs::read(format!("/proc/{directory}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.rsplit_once(')')?.1.split_whitespace().nth(index).map(String::from)
}
