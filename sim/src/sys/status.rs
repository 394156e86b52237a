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
