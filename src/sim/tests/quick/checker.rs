//! The checker itself.

use crate::{
    ErrorKind::NotFound,
    sim::{
        history::{Call, Operation, Outcome, Retention},
        model::{Semantics, check},
    },
    testing::path,
};

#[test]
fn copies_of_unknown_outcome_do_not_swamp_the_search() {
    let copy = |to: &str| Call::Copy { to: path(to), overwrite: true };
    let calls = [
        (0, 1, "/b", Call::Mkdir, Outcome::Done),
        (2, 3, "/b/c", Call::Mkdir, Outcome::Done),
        (4, 5, "/b/b", Call::Mkdir, Outcome::Done),
        (6, 7, "/b/c/c", Call::Mkdir, Outcome::Done),
        (8, 9, "/b/c", copy("/c"), Outcome::Done),
        (10, 11, "/b/b", copy("/b/c"), Outcome::Unknown),
        (12, 13, "/b", copy("/c"), Outcome::Unknown),
        (14, 15, "/c", copy("/b/c/c"), Outcome::Unknown),
        (16, 17, "/b", copy("/c/b"), Outcome::Unknown),
        // Neither of these two has the other's result in it.
        (18, 21, "/b/c", copy("/c/a"), Outcome::Done),
        (19, 20, "/c", copy("/b/c/a"), Outcome::Done),
        (22, 23, "/b/c/a/a", Call::Stat, Outcome::Refused(NotFound)),
        (24, 25, "/c/a/a", Call::Stat, Outcome::Refused(NotFound)),
        (26, 27, "/c/a/c", Call::Update, Outcome::Done),
        (28, 29, "/b/c/a/c", Call::Update, Outcome::Done),
    ];
    let history = calls.map(|(invoked, returned, at, call, outcome)| Operation {
        id: invoked,
        path: path(at),
        call,
        tokens: Vec::new(),
        retention: Retention { enabled: false, long: false, versions: 0 },
        invoked,
        returned,
        outcome,
    });
    assert_eq!(check(&history, &[], true), Ok(Semantics::MultiStep));
}
