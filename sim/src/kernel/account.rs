//! The user that guests are: whoever runs rdmasim, or whoever recorded the run that is replayed.

use std::sync::LazyLock;
use std::{env, fs};

use rdmasim_replay::{Account, Scenario};
use rustix::process::{getegid, geteuid, getgroups};

use super::Kernel;

pub const ACCOUNTS_PATH: &str = "/etc/passwd";

pub static OWN_ACCOUNT: LazyLock<Account> = LazyLock::new(|| {
    let user = geteuid().as_raw();
    let accounts = fs::read_to_string(ACCOUNTS_PATH).unwrap_or_default();
    let line = accounts.lines().find(|line| line.split(':').nth(2) == Some(&user.to_string()));
    let listed = line.and_then(|line| line.split(':').next()).map(str::to_owned);
    let given = || ["USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
    Account {
        name: listed.or_else(given).unwrap_or("user".to_owned()),
        user,
        group: getegid().as_raw(),
        groups: getgroups().unwrap_or_default().into_iter().map(|it| it.as_raw()).collect(),
    }
});

pub fn account_of(scenario: &Scenario) -> &Account {
    scenario.account.as_ref().unwrap_or(&OWN_ACCOUNT)
}

impl<'a> Kernel<'a> {
    pub fn account(&self) -> &'a Account {
        account_of(self.scenario)
    }
}
