//! Each test drops a safeguard of the engine, and passes only if the simulation notices.

use super::{scenarios::pass, unrepaired};
use crate::sim::{framework::scenario::Scenario, tests::*};

/// The scenario passes with the safeguard and fails without it, for the expected reason.
fn assert_missed(safeguard: Safeguard, scenario: Scenario, symptom: &str) {
    pass(scenario);
    let failure = Scenario { dropped: Some(safeguard), ..scenario }.run().expect_err("not caught");
    assert!(failure.lines().next().is_some_and(|line| line.contains(symptom)), "{failure}");
}

#[test]
fn dropping_the_fence_is_caught() {
    for victim in ["put /a 5", "upload /a 5"] {
        assert_missed(Safeguard::Fence, Scenario::new("", victim, "gc"), "/a cannot be read");
    }
}

#[test]
fn dropping_the_receipt_check_is_caught() {
    let scenario = Scenario::new("", "put-new /a 1", "").with(&[TIMEOUT]);
    assert_missed(Safeguard::Receipt, scenario, "the model cannot explain");
}

#[test]
fn dropping_the_ancestry_check_is_caught() {
    let scenario = Scenario::new("mkdir /a; mkdir /b", "move /a /b/a", "move /b /a/b");
    assert_missed(Safeguard::Ancestry, scenario, "the model cannot explain");
}

#[test]
fn dropping_the_reference_check_is_caught() {
    let scenario = Scenario::new("put /a 5; copy /a /b", "delete /a", "gc");
    assert_missed(Safeguard::Reference, scenario, "/b cannot be read");
}

#[test]
fn dropping_the_backstop_is_caught() {
    let scenario = Scenario::new("", "put /a 2", "").with(&[Crash]);
    assert_missed(Safeguard::Backstop, scenario, "the feed missed a change");
}

#[test]
fn leaving_the_event_out_of_the_receipt_is_caught() {
    let scenario = Scenario::new("", "put /a 2", "").with(&[Crash]);
    assert_missed(Safeguard::Recording, scenario, "the events");
}

#[test]
fn believing_a_quorum_that_found_nothing_is_caught() {
    assert!((0..4).all(|seed| unrepaired::run(seed, Some(Safeguard::AllCopies)).is_err()));
}

#[test]
fn dropping_the_sweepers_push_is_caught() {
    let scenario = Scenario::new("mkdir /a", "put /a/a 2", "").with(&[Crash]);
    assert_missed(Safeguard::PushBackstop, scenario, "the totals of");
}

#[test]
fn passing_over_the_index_of_locks_is_caught() {
    let scenario = Scenario::new("mkdir /a; put /a/a 1; lock /a/a", "move /a /b", "");
    assert_missed(Safeguard::LockCount, scenario, "the model cannot explain");
}
