//! How long legal delays last: too short for a generous deadline, and long enough for a race.

use super::*;

static PACE: LazyLock<String> = LazyLock::new(|| program("pace"));

fn pair(habit: &str) -> Run {
    Run::host(&*PACE, &[habit]).and_host(&*PACE, &[habit, "host1"]).jobs(1)
}

#[test]
fn delays_do_not_add_up_to_a_watchdogs_time() {
    pair("watchdog").seeds(12).finish().assert_passed();
}

#[test]
fn nor_do_they_while_other_threads_keep_the_cluster_busy() {
    pair("watchdog-in-a-crowd").seeds(6).finish().assert_passed();
}

#[test]
fn a_delay_outlasts_a_nap_however_late_in_the_run() {
    pair("late-nap").seeds(20).finish().assert_failed_with(&["not yet placed"]);
}

#[test]
fn a_thread_is_held_before_its_next_post_for_longer_than_any_delay() {
    pair("head-start").seeds(200).finish().assert_failed_with(&["status 13"]).assert_replays();
    pair("head-start").seeds(12).option("--without", "ThreadHold").finish().assert_passed();
}
