//! Made-up histories, which show that the check can fail.

use std::time::Duration;

use super::model::{
    Action::{self, Append, Delete, Move, Put, Read},
    Condition, Event, History,
    Outcome::{self, Changed, Created, Found, Missing, Unknown},
};

/// Whether these steps, one after another and after a PUT of piece 1 to file 0, pass with serial
/// reads and without.
fn judge(steps: &[(usize, Action, Outcome)]) -> [bool; 2] {
    let first = [(0, Put(1, Condition::Absent), Created)];
    let event = |((file, action, outcome), turn): ((usize, Action, Outcome), u64)| {
        let [sent, answered] = [2 * turn, 2 * turn + 1].map(Duration::from_secs);
        Event { client: 0, file, action, outcome, sent, answered }
    };
    let events = first.iter().chain(steps).cloned().zip(0..).map(event).collect();
    let history = History { events, last_reads: Vec::new() };
    [true, false].map(|serial_reads| history.check(serial_reads).is_ok())
}

pub fn judge_all() {
    let read = |file, pieces: &[u64]| (file, Read, Found(pieces.to_vec()));
    let put = |outcome| (0, Put(2, Condition::None), outcome);
    let append = |outcome| (0, Append(2, Condition::None), outcome);
    let swap = |piece| (0, Put(piece, Condition::Holds(vec![1])), Changed);
    let rename = |outcome| (0, Move { to: 1, overwrite: false }, outcome);

    let good = [
        vec![append(Changed), rename(Created), read(1, &[1, 2]), (0, Read, Missing)],
        vec![put(Unknown), read(0, &[1])],
        vec![put(Unknown), read(0, &[1]), read(0, &[2])],
    ];
    for steps in good {
        assert_eq!(judge(&steps), [true, true], "{steps:?}");
    }

    let seen_and_unseen = [put(Unknown), read(0, &[2]), read(0, &[1])];
    assert_eq!(judge(&seen_and_unseen), [false, true]);

    let bad = [
        ("a stale read", vec![put(Changed), read(0, &[1]), read(0, &[2])]),
        ("a lost file", vec![put(Unknown), (0, Read, Missing)]),
        ("a lost append", vec![append(Changed), read(0, &[1])]),
        ("an append made twice", vec![append(Unknown), read(0, &[1, 2, 2])]),
        ("two winners of one condition", vec![swap(2), swap(3)]),
        ("a move that copied", vec![rename(Created), read(0, &[1])]),
        ("a deleted file that returned", vec![(0, Delete, Changed), read(0, &[1])]),
    ];
    for (fault, steps) in bad {
        assert_eq!(judge(&steps), [false, false], "{fault}");
    }
}
