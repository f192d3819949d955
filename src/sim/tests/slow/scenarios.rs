//! The interleavings that matter most, each at every step: setup, victim and rival.

use crate::sim::{
    framework::{
        command::parse,
        scenario::Scenario,
        schedule::{Client, Schedule},
    },
    tests::*,
};

const CRASHES: &[Fault] = &[Crash, PowerCut];

macro_rules! scenarios {
    ($($name:ident: ($setup:literal, $victim:literal, $rival:literal) $(.$option:ident($($value:expr)?))*;)*) => {$(
        #[test]
        fn $name() {
            pass(Scenario::new($setup, $victim, $rival)$(.$option($($value)?))*);
        }
    )*};
}

pub fn pass(scenario: Scenario) {
    match scenario.run() {
        Ok(schedules) => println!("{schedules} schedules"),
        Err(failure) => panic!("{failure}"),
    }
}

// A body of more than four bytes goes into chunks, and a shorter one into its folder.
scenarios! {
    crash_in_upload: ("put /a 5", "put /a 9", "").with(CRASHES);
    crash_in_append: ("put /a 3", "append /a 5", "").with(CRASHES);
    crash_in_file_copy: ("put /a 5; put /b 5", "copy /a /b", "").with(CRASHES);
    crash_in_folder_copy: ("mkdir /a; put /a/a 5; mkdir /a/b", "copy /a /b", "").with(CRASHES);
    crash_in_file_move: ("mkdir /a; put /a/a 3; put /b 5", "move /a/a /b", "").with(CRASHES);
    crash_in_folder_move: ("mkdir /a; put /a/a 5; mkdir /b", "move /a /b", "").with(CRASHES);
    crash_in_delete: ("mkdir /a; put /a/a 5", "delete /a/a; rmdir /a", "put /a/b 2").with(CRASHES);
    crash_on_the_way_to_the_trash:
        ("mkdir /a; mkdir /b; put /b/a 3; put /c 2", "delete /a; move /c /b/a", "").with(CRASHES).with_history();
    crash_in_restore: ("put /a 5; put /a 6", "restore /a", "").with(CRASHES).with_history();
    a_version_is_restored_after_its_file_has_moved:
        ("put /a 5; put /a 6", "move /a /b", "restore /a").with_history();
    crash_in_purge: ("mkdir /a; put /a/a 5; put /a/a 6", "purge /a", "").with(CRASHES).with_history();
    crash_in_sweep: ("mkdir /a; put /a/a 5; append /a/a 1; delete /a", "gc", "").with(CRASHES);
    crash_in_folder_lock: ("mkdir /a", "lock /a", "put /a/a 2").with(CRASHES);

    a_write_is_applied_but_reported_as_failed: ("put /a 5", "put-if-unchanged /a 6", "read /a")
        .with(&[TIMEOUT, OUTAGE]);
    a_write_lands_late_or_twice: ("put /a 1", "append /a 1", "append /a 1; gc")
        .with(&[TIMEOUT, OUTAGE]).seeds(3);
    a_writer_wakes_after_its_receipt_is_trimmed: ("put /a 1", "append /a 1", "put /b 1; gc")
        .with(&[TIMEOUT]);
    a_read_shows_a_commit_and_the_next_does_not: ("", "put /a 2", "read /a; read /a; read /a")
        .seeds(3);
    serial_reads_never_go_back: ("", "put /a 2", "list /; list /; read /a; read /a")
        .serial().seeds(4);
    a_write_into_a_new_folder_stays_in_reach: ("", "mkdir /a", "put /a/a 2; read /a; list /")
        .seeds(4);
    a_write_into_a_restored_folder_stays_in_reach:
        ("mkdir /a; delete /a", "restore /a", "put /a/a 2; read /a; list /").with_history().seeds(6);
    a_write_into_a_copied_folder_stays_in_reach:
        ("mkdir /a", "copy /a /b", "put /b/a 2; read /b; list /").seeds(4);

    a_into_b_while_b_into_a: ("mkdir /a; mkdir /b", "move /a /b/a", "move /b /a/b")
        .with(&[HICCUP, STALL]);
    two_moves_of_one_source: ("mkdir /a; mkdir /b; put /c 5", "move /c /a/a", "move /c /b/b")
        .with(&[HICCUP, STALL]);
    two_moves_onto_one_name: ("mkdir /a; put /a/a 3; mkdir /b", "move-new /b /c", "move-new /a/a /c");
    put_during_a_move_of_its_file: ("mkdir /a; put /b 5", "move /b /a/a", "put /b 3; put /a/a 6");
    put_during_a_move_of_its_folder: ("mkdir /a", "put /a/a 5", "move /a /b; mkdir /a");
    two_appenders: ("put /a 3", "append /a 5", "append /a 2; read /a");
    a_file_and_its_copy_are_appended_to:
        ("put /a 5; copy /a /b", "append /a 2", "append /b 3; delete /b; gc");
    create_during_delete_if_empty: ("mkdir /a", "rmdir /a", "put /a/a 2").with(&[HICCUP, STALL]);
    delete_if_empty_during_create: ("mkdir /a", "put /a/a 5", "rmdir /a");
    a_folder_comes_back_during_a_conditional_put:
        ("mkdir /a; put /a/a 5; delete /a", "put-if-unchanged /a/a 6", "restore /a").with_history().serial();
    delete_if_empty_of_a_folder_that_moves_and_fills: ("mkdir /a", "rmdir /a", "move /a /b; mkdir /b/a");
    purge_during_create: ("mkdir /a", "put /a/a 5", "purge /a; gc");
    purge_during_restore: ("mkdir /a; put /a/a 5; delete /a", "restore /a", "purge /a; gc").with_history();
    restore_during_purge: ("mkdir /a; put /a/a 5; put /a/a 6", "purge /a", "restore /a/a; gc")
        .with_history();
    the_last_delete_during_a_copy: ("put /a 5", "copy /a /b", "delete /a; gc");
    a_purge_during_a_folder_copy: ("mkdir /a; put /a/a 5", "copy /a /b", "purge /a; gc");
    an_uploader_stalls_is_swept_and_wakes: ("", "put /a 9", "gc");
    an_appender_is_overtaken_and_swept: ("put /a 5", "append /a 5", "append /a 1; gc");
    commit_crash_move_then_sweep: ("mkdir /b", "put /a 5", "move /a /b/a; gc").with(&[Crash]);
    a_chunk_lands_after_its_deletion: ("", "put /a 9", "gc").with(&[Crash, TIMEOUT]).seeds(2);
    a_sweeper_meets_an_unacknowledged_job: ("", "put /a 2; lock /a", "gc").with(&[Crash]).seeds(4);
    two_sweepers: ("put /a 5; lock /a; put! /a 6", "gc", "gc").with(&[TIMEOUT]);

    two_locks_on_one_file: ("", "lock /a", "lock /a");
    a_lock_above_meets_one_below: ("mkdir /a; put /a/a 1", "lock /a", "lock /a/a").with(&[HICCUP, STALL]);
    a_lock_below_meets_one_above: ("mkdir /a; put /a/a 1", "lock /a/a", "lock /a");
    a_lock_during_an_upload: ("put /a 1", "put /a 5", "lock /a; read /a");
    a_lock_during_a_move_of_its_folder: ("mkdir /a; put /a/a 1", "move /a /b", "lock /a/a; put /b/a 2");
    a_lock_below_stops_a_delete: ("mkdir /a; lock /a/a", "refresh; unlock", "delete /a");

    crash_in_resumable_upload: ("put /a 5", "upload /a 7", "resume").with(CRASHES).with_history();
    a_part_lands_late_or_twice: ("begin /a 6", "resume", "resume").with(&[TIMEOUT]);
    a_resumable_upload_is_published_once: ("begin /a 5", "resume", "resume; delete /a");
    a_resumable_upload_is_ended_and_swept: ("begin /a 5", "resume", "end; gc");
    a_resumable_upload_loses_its_name: ("begin-new /a 5", "resume", "put /a 2");
    a_resumable_upload_meets_a_lock: ("put /a 1; begin /a 5", "resume", "lock /a; read /a");
    a_resumable_upload_loses_its_folder: ("mkdir /a; begin /a/a 5", "resume", "purge /a; gc; mkdir /a; resume");

    crash_in_a_part: ("begin-parts /a 2", "resume", "").with(&[PowerCut]);
    crash_in_completion: ("put /a 5; send-parts /a 8", "resume", "resume").with(&[Crash]).with_history();
    crash_in_concatenation: ("send-partials /a 9", "resume", "").with(&[PowerCut]);
    crash_in_abort: ("send-parts /a 2", "end; gc", "").with(&[Crash]);
    crash_in_sweep_of_a_joined_file: ("concatenate /a 4; gc; delete /a", "gc", "").with(&[Crash]);
    crash_in_object_copy: ("multipart /a 4; put /b 5", "copy-object-to /b /a", "").with(CRASHES);
    a_completion_stalls_is_swept_and_wakes: ("send-parts /a 4", "resume", "gc");
    a_multipart_upload_is_aborted_and_swept: ("begin-parts /a 2", "resume", "end; gc");
    the_last_delete_during_an_object_copy: ("multipart /a 4", "copy-object-to /b /a", "delete /a; gc");
    a_joined_file_is_copied_moved_and_appended_to:
        ("multipart /a 9; copy /a /b; move /b /c", "append /a 2", "append /c 3; delete /c; gc");
}

#[test]
fn delete_and_create_of_one_name_in_one_group() {
    // With no delay, changes that one replica makes at once share a commit.
    let client = |script| Client { replica: 0, waits_for_fault: false, commands: parse(script) };
    let scripts = ["delete /a", "put-new /a 2", "purge /a", "put /a 4"];
    for first in 0..scripts.len() {
        let mut clients: Vec<_> = scripts.map(client).into();
        clients.rotate_left(first);
        let base = Scenario::new("put /a 2", "", "").with_history().schedule(0, u64::MAX, Crash);
        Schedule { clients, ..base }.run().unwrap_or_else(|failure| panic!("{failure}"));
    }
}
