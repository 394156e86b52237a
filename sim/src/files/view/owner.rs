//! The guests' user, and how the files of the real one look to it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rdmasim_replay::Account;
use rustix::fs::{MemfdFlags, Mode, Stat, fchmod, memfd_create};

use crate::kernel::{ACCOUNTS_PATH, OWN_ACCOUNT};

pub(super) struct Owner {
    account: Account,
    /// The working directory, the home and what has moved.
    folders: Vec<PathBuf>,
    /// Stands in for a list of accounts that lacks this one.
    accounts: Option<File>,
}

impl Owner {
    pub fn new(account: &Account, home: &str, folders: Vec<PathBuf>) -> io::Result<Self> {
        let real = fs::read_to_string(ACCOUNTS_PATH).unwrap_or_default();
        let accounts = with_entry(&real, account, home).map(|text| {
            let mut file = File::from(memfd_create("rdmasim-passwd", MemfdFlags::CLOEXEC)?);
            fchmod(&file, Mode::from_raw_mode(0o644))?;
            file.write_all(text.as_bytes()).map(|()| file)
        });
        Ok(Self { account: account.clone(), folders, accounts: accounts.transpose()? })
    }

    /// The user and the group of a new file.
    pub fn ids(&self) -> (u32, u32) {
        (self.account.user, self.account.group)
    }

    pub fn user(&self) -> u32 {
        self.account.user
    }

    pub fn is_in(&self, group: u32) -> bool {
        group == self.account.group || self.account.groups.contains(&group)
    }

    /// Whether the real kernel's word on a right holds for guests too.
    pub fn is_real(&self) -> bool {
        self.account.user == OWN_ACCOUNT.user
    }

    /// Whose a real file seems to be. The real user's are the guests', but root also owns the system.
    pub fn ids_of(&self, path: &Path, real: &Stat) -> (u32, u32) {
        let is_personal =
            || OWN_ACCOUNT.user != 0 || self.folders.iter().any(|it| path.starts_with(it));
        if self.is_real() || real.st_uid != OWN_ACCOUNT.user || !is_personal() {
            return (real.st_uid, real.st_gid);
        }
        let is_own_group = real.st_gid == OWN_ACCOUNT.group;
        (self.account.user, if is_own_group { self.account.group } else { real.st_gid })
    }

    /// The real path of what stands in for this file, if anything does.
    pub fn stand_in(&self, path: &Path) -> Option<PathBuf> {
        let file = self.accounts.as_ref().filter(|_| path.as_os_str() == ACCOUNTS_PATH)?;
        Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
    }
}

/// `None` if the list has the account already. One from another machine or from LDAP is missing.
fn with_entry(list: &str, account: &Account, home: &str) -> Option<String> {
    let Account { name, user, group, .. } = account;
    let id = user.to_string();
    let matches = |line: &str| {
        let mut fields = line.split(':');
        (fields.next() == Some(name), fields.nth(1) == Some(&id))
    };
    if list.lines().any(|line| matches(line) == (true, true)) {
        return None;
    }
    let others = list.split_inclusive('\n').filter(|line| matches(line) == (false, false));
    Some(format!("{name}:x:{user}:{group}::{home}:/bin/sh\n{}", String::from_iter(others)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_takes_the_place_of_those_with_its_name_or_id() {
        let account = Account { name: "ci".into(), user: 1001, group: 7, groups: Vec::new() };
        let list = "root:x:0:0::/root:/bin/sh\nann:x:1001:1001::/home/ann:/bin/sh\nci:x:5:5::/:\n";
        let new = with_entry(list, &account, "/home/ci").unwrap();
        assert_eq!(new, "ci:x:1001:7::/home/ci:/bin/sh\nroot:x:0:0::/root:/bin/sh\n");
        assert_eq!(with_entry(&new, &account, "/"), None);
    }
}
