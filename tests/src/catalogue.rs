//! The list of checks, and how each becomes a test. A check that is not listed is dead code, which the lints refuse.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::rig::Rig;
use crate::{Backend, checks};

/// Far beyond what any check needs. It turns a lock that is never released into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(600);

type Check = fn(&Rig) -> LocalBoxFuture<'_, ()>;

/// Makes a module of tests, one for each check in some groups.
///
/// It takes the module's name, an expression that gives a fresh [`Backend`], and the groups. Attributes before the
/// name go on every test.
///
/// | Group | Checks |
/// |---|---|
/// | `every_format` | deletes, updates, merges, overwrites, keys, undo, guards, races, faults, expiry and cleanup |
/// | `ducklake` | inlining, the claim, and DuckDB's changes and maintenance |
/// | `iceberg` | copy-on-write, and what only Iceberg's SQL catalog does |
/// | `slow` | more sweeps of faults, and 100,000 files in one commit; ignored unless asked for |
#[macro_export]
macro_rules! conformance {
    ($(#[$attribute:meta])* $name:ident, $backend:expr, [$($group:ident),+ $(,)?]) => {
        $crate::conformance!(@with [$(#[$attribute])*] $name, $backend, [$($group),+]);
    };
    (@with $attributes:tt $name:ident, $backend:expr, [$($group:ident),+]) => {
        mod $name {
            use super::*;

            fn backend() -> impl $crate::Backend {
                $backend
            }

            $($crate::checks_in!($group, tests_of $attributes);)+
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! tests_of {
    ([] exhaustive: $($check:ident)+) => {
        $crate::tests_of!([#[ignore = "slow; `cargo xtask conformance` runs it"]] exhaustive: $($check)+);
    };
    ($attributes:tt $module:ident: $($check:ident)+) => {
        mod $module {
            $($crate::tests_of!(@one $attributes $module $check);)+
        }
    };
    (@one [$($attribute:tt)*] $module:ident $check:ident) => {
        #[test]
        $($attribute)*
        fn $check() {
            $crate::run(concat!(stringify!($module), "::", stringify!($check)), super::backend());
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! collect_into {
    ([$all:ident] $module:ident: $($check:ident)+) => {
        $($all.insert(
            concat!(stringify!($module), "::", stringify!($check)),
            |rig| Box::pin(checks::$module::$check(rig)),
        );)+
    };
}

/// Runs one check, such as `races::two_halves_deleted_at_once_drop_the_file`, and panics if it fails.
pub fn run(name: &str, backend: impl Backend) {
    let Some(check) = every_check().remove(name) else { panic!("there is no check {name}") };
    let backend: Arc<dyn Backend> = Arc::new(backend);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(backend.database().create());
    let work = AssertUnwindSafe(async { check(&Rig::new(Arc::clone(&backend)).await).await }).catch_unwind();
    let outcome = runtime.block_on(async { tokio::time::timeout(TIME_LIMIT, work).await });
    // A failed check can leave tasks at their gates, holding locks. Ending the runtime closes their connections.
    drop(runtime);
    tokio::runtime::Runtime::new().unwrap().block_on(backend.database().remove());
    outcome.unwrap_or_else(|_| panic!("{name} hangs")).unwrap_or_else(|failure| resume_unwind(failure));
}

fn every_check() -> HashMap<&'static str, Check> {
    let mut all: HashMap<&str, Check> = HashMap::new();
    crate::checks_in!(every_format, collect_into[all]);
    crate::checks_in!(ducklake, collect_into[all]);
    crate::checks_in!(iceberg, collect_into[all]);
    crate::checks_in!(slow, collect_into[all]);
    all
}

#[doc(hidden)]
#[macro_export]
macro_rules! checks_in {
    (every_format, $then:ident $arguments:tt) => {
        $crate::$then! { $arguments reclaim:
            together_they_leave_the_newest_snapshot_and_its_files
            young_snapshots_and_their_files_stay
            the_default_grace_spares_what_was_just_written_or_released
            a_tables_cleanup_stays_in_its_folder
            the_files_of_an_uncommitted_change_outlast_a_cleanup
            a_file_that_is_committed_after_the_listing_stays
            a_delete_outlasts_the_expiry_of_the_snapshot_that_it_read
            a_listing_that_fails_half_way_removes_nothing
            a_file_that_will_not_go_is_named_and_taken_next_time
            each_call_of_a_cleanup_is_refused
            each_call_loses_its_answer
        }
        $crate::$then! { $arguments delete:
            rows_go_in_one_snapshot_and_the_old_one_stays
            deleting_every_row_leaves_no_delete_file
            a_delete_that_finds_nothing_leaves_no_trace
            a_whole_partition_is_dropped_and_part_of_one_is_masked
            a_lone_file_is_dropped_whole_or_masked_in_part
            each_of_several_files_meets_its_own_fate
            a_file_that_a_scan_finds_wholly_matching_is_dropped
            deletes_on_one_file_add_up_in_one_delete_file
            a_file_emptied_by_two_deletes_is_dropped_with_its_delete_file
            a_file_that_statistics_settle_gets_no_request
            a_null_or_a_nan_prevents_the_proof
            other_tables_are_left_alone
            history_keeps_the_callers_words_as_they_are
            names_and_partition_values_stay_text
        }
        $crate::$then! { $arguments compact:
            files_are_merged_and_purged_once
            a_condition_narrows_the_files_and_partitions_stay_apart
            earlier_changes_can_still_be_undone
            an_append_meanwhile_is_no_conflict_and_is_left_alone
            without_retries_a_delete_meanwhile_is_a_conflict
            deletes_meanwhile_reach_the_copy_which_is_written_once
            a_file_dropped_meanwhile_costs_only_its_own_bin
            a_delete_that_was_planned_before_finds_its_rows_again
            of_two_at_once_one_does_the_work
            a_cancelled_one_leaves_no_trace
        }
        $crate::$then! { $arguments bad_input:
            an_unknown_name_gets_the_nearest
            a_condition_must_make_sense_for_its_columns
            an_unknown_snapshot_is_named
            a_missing_or_truncated_file_is_named
        }
        $crate::$then! { $arguments model:
            statistics_never_contradict_the_rows
            random_changes_equal_a_model_at_every_snapshot
            random_undos_equal_a_replay_of_the_other_changes
        }
        $crate::$then! { $arguments undo:
            a_delete_an_overwrite_and_an_append_are_each_taken_back
            a_tables_first_append_is_taken_back
            replaced_rows_are_not_doubled_unless_forced
            a_later_change_blocks_it_only_if_it_might_have_matched
            a_reload_is_noticed_though_the_history_hides_the_condition
            a_later_condition_is_read_with_its_own_clock
            a_change_that_commits_meanwhile_blocks_it_too
            added_rows_are_followed_through_deletes_and_undos
            twice_is_harmless_and_so_is_twice_at_once
            a_key_replays_only_its_own_request
            a_key_is_not_reused_for_another_undo_or_after_its_own
            the_record_holds_no_text_of_a_condition
            guards_apply
            each_call_loses_its_answer
        }
        $crate::$then! { $arguments expressions:
            a_subquery_on_the_changed_table_conflicts_with_any_change
            a_retry_runs_a_subquery_on_the_changed_table_again
            a_subquery_on_another_table_runs_once
            a_cast_fails_only_in_a_live_row
            an_undo_allows_for_a_later_condition_that_fails_in_its_rows
        }
        $crate::$then! { $arguments races:
            of_two_deletes_on_one_file_the_later_conflicts
            a_retry_counts_each_row_once_and_scans_nothing_again
            a_mask_conflicts_with_the_drop_of_its_file
            a_drop_conflicts_with_a_mask_on_its_file
            two_halves_deleted_at_once_drop_the_file
            deletes_on_different_files_both_commit_at_the_first_try
            a_delete_and_an_append_both_commit_at_the_first_try
            a_serializable_delete_conflicts_with_rows_that_might_match
            a_delete_follows_rows_that_an_overwrite_replaced
            a_writer_that_arrives_during_a_commit_is_never_lost
            a_condition_that_read_the_table_conflicts_with_any_change
            the_rules_tell_a_table_from_its_twin
            retries_are_counted_and_then_given_up
            many_writers_on_one_file_lose_no_delete
        }
        $crate::$then! { $arguments erasure:
            every_snapshot_loses_the_rows_and_undo_restores_the_others
            a_delete_that_was_planned_before_it_hits_the_right_row
            each_write_of_an_erasure_loses_its_answer
        }
        $crate::$then! { $arguments faults:
            each_call_of_a_delete_loses_its_answer
            a_delete_is_dropped_after_each_call
            when_the_commit_fails_its_files_are_gone_on_return
            files_that_cannot_be_removed_are_named
            a_commit_whose_reply_is_lost_is_recognised
            anothers_commit_is_not_mistaken_for_a_lost_one
            a_commit_still_on_its_way_is_not_declared_failed
            a_commit_in_doubt_says_so_and_removes_nothing
        }
        $crate::$then! { $arguments teeth:
            without_the_rule_on_changed_deletes
            without_the_rule_on_live_files
            without_the_rule_on_added_files
            without_the_rule_on_idempotency_keys
        }
        $crate::$then! { $arguments overwrite:
            a_condition_is_replaced_in_one_snapshot
            only_the_partitions_in_the_input_are_replaced
            rows_are_replaced_by_key_and_null_equals_null
            everything_can_be_replaced
            input_that_would_do_harm_is_refused
            empty_input_wipes_nothing_unless_allowed
            a_reader_never_sees_the_gap
            a_twin_on_an_empty_day_is_a_conflict
            four_identical_runs_at_once_leave_one_copy
            different_days_do_not_conflict
            a_hundred_rounds_leave_no_debris
        }
        $crate::$then! { $arguments update:
            assignments_read_the_old_row_and_move_it_between_partitions
            a_list_of_keys_picks_the_rows
            a_bad_value_leaves_nothing_even_in_a_dry_run
            a_retry_loses_no_increment_and_revives_no_row
            a_retry_whose_rows_are_unchanged_reads_no_data_again
            a_serializable_update_reaches_rows_added_meanwhile
            an_update_is_made_once_for_its_key_and_can_be_undone
            each_call_of_an_update_loses_its_answer
        }
        $crate::$then! { $arguments merge:
            the_last_event_of_a_key_wins_and_a_late_one_is_ignored
            a_column_that_a_line_lacks_keeps_its_value_and_a_null_does_not
            an_input_that_could_mean_two_things_is_refused
            a_key_that_the_table_holds_twice_updates_both_rows
            a_random_feed_equals_a_model_in_memory_and_on_disk
            two_merges_of_one_new_key_leave_one_row
            merges_of_distant_keys_both_commit_at_the_first_try
            a_row_that_was_skipped_as_unchanged_must_still_be_there
            a_merge_is_made_once_for_its_key_and_can_be_undone
            a_delete_is_not_undone_beside_a_later_merge_of_its_key
            each_call_of_a_merge_loses_its_answer
        }
        $crate::$then! { $arguments dedupe:
            the_newest_row_stays_unless_an_order_is_given
            rows_without_a_key_are_duplicates_only_on_request
            keys_that_outgrow_memory_give_the_same_rows
            two_at_once_never_remove_both_copies
            each_call_of_a_dedupe_loses_its_answer
        }
        $crate::$then! { $arguments keys:
            the_report_accounts_for_every_key
            a_composite_key_matches_as_a_whole
            keys_take_the_columns_type_and_a_blank_matches_nothing
            a_condition_narrows_the_list
            a_spreadsheets_file_gives_the_clean_files_result
            a_doubtful_list_deletes_nothing
            the_catalog_never_learns_the_keys
        }
        $crate::$then! { $arguments guards:
            a_dry_run_is_exact_and_writes_nothing
            a_row_limit_stops_one_row_too_many
            a_percentage_limit_counts_live_rows
            a_row_limit_holds_on_every_attempt
            a_rerun_with_its_key_reports_the_first_run
            a_key_matches_exactly_and_on_its_own_table
            twins_with_one_key_commit_once
            a_cancelled_change_removes_its_files
            cancelling_too_late_reports_the_commit
        }
        $crate::$then! { $arguments scale:
            a_delete_of_a_hundred_files_takes_few_round_trips
            files_that_the_catalog_rules_out_are_still_counted
        }
    };
    (ducklake, $then:ident $arguments:tt) => {
        $crate::$then! { $arguments metadata:
            the_snapshot_rises_by_one
            a_commit_announces_what_duckdb_must_not_commit_over
            a_later_delete_replaces_the_delete_file_from_its_beginning
            only_an_append_moves_the_tables_statistics
            appends_from_one_snapshot_get_row_ids_of_their_own
            another_version_is_refused
            a_database_without_a_lake_is_not_made_one
        }
        $crate::$then! { $arguments inlining:
            inlined_rows_end_in_the_same_snapshot_as_rows_of_files
            only_the_live_version_of_an_updated_row_counts
            an_inlined_delete_is_neither_counted_nor_copied
            a_file_emptied_after_an_inlined_delete_is_dropped_with_its_history
            flushed_and_merged_files_keep_their_dates
            replacing_a_partition_reaches_inlined_rows_and_older_files
            each_call_of_a_delete_with_inlining_loses_its_answer
            random_changes_beside_duckdb_equal_a_model_at_every_snapshot
        }
        $crate::$then! { $arguments claim:
            it_makes_every_other_writer_wait
            teeth_without_the_claim
            no_transaction_is_open_during_a_scan
            it_never_lands_in_a_gap_that_expiry_opened
            a_writer_that_keeps_losing_claims_first
            a_failure_while_dating_a_file_again_frees_it
            a_lost_commit_whose_snapshot_has_expired_stays_in_doubt
        }
        $crate::$then! { $arguments dating:
            a_few_files_are_written_again_under_the_claim
            many_files_are_written_again_once_and_never_under_the_claim
            a_busy_lake_is_noticed_before_most_files_are_written
            an_overtaken_reservation_gives_way_to_another
            a_conflict_keeps_the_reservation_and_its_files
            a_lost_reply_to_a_commit_that_skips_is_settled
        }
        $crate::$then! { $arguments beside_duckdb:
            an_inlined_delete_of_the_same_row
            an_inlined_delete_of_another_row_of_the_file
            an_inlined_delete_on_another_file
            a_merge
            a_rewrite
            a_flush_of_the_inlined_row
            a_flush_of_the_files_inlined_deletes
            an_update_of_the_inlined_row
            an_update_of_another_inlined_row
            an_update_that_moves_the_row_out_of_its_file
            a_change_of_partitioning
            a_merge_that_is_expired_and_cleaned_up_before_the_scan_reads
            a_merge_that_is_expired_before_the_claim
            an_alter_that_changes_what_the_condition_means
            a_rename
            a_drop_and_a_new_table_of_that_name
            new_rows_conflict_with_a_change_of_partitioning
            a_serializable_delete_judges_new_inlined_rows_by_value
            an_overwrite_sees_new_rows_behind_a_merge
            a_condition_that_read_the_table_conflicts_with_any_inlined_change
            teeth_without_the_rule_on_the_same_table
            teeth_without_the_rule_on_the_schema
            teeth_without_the_rule_on_partitioning
            teeth_without_the_rule_on_inlined_rows
            teeth_without_the_rule_on_added_inlined_rows
        }
        $crate::$then! { $arguments undo_beside_duckdb:
            rows_come_back_under_their_old_row_ids
            earlier_and_later_changes_stay
            an_overwrite_is_taken_back_on_both_sides
            overwrites_are_taken_back_one_after_another
            restored_rows_survive_expiry_and_cleanup
            restored_rows_take_the_present_columns
            after_maintenance_it_is_exact_or_refused
            it_is_refused_once_its_history_has_expired
            only_our_own_deletes_on_this_table_are_taken_back
        }
    };
    (iceberg, $then:ident $arguments:tt) => {
        $crate::$then! { $arguments copy_on_write:
            a_copy_lacks_the_old_and_the_new_deletes
            an_upsert_copies_the_rows_that_it_leaves
            a_copy_never_brings_back_a_row_that_a_rival_deleted
            a_mask_conflicts_with_the_rewrite_of_its_file
            a_retry_copies_only_the_file_that_changed
            each_call_of_a_rewrite_loses_its_answer
        }
        $crate::$then! { $arguments iceberg_only:
            a_delete_conflicts_with_a_table_created_again
            a_delete_conflicts_with_a_rollback
            a_staged_commit_can_be_overtaken
        }
    };
    (slow, $then:ident $arguments:tt) => {
        $crate::$then! { $arguments exhaustive:
            each_call_of_a_compaction_loses_its_answer
            each_call_of_a_delete_is_refused
            each_call_of_a_delete_is_cut_off_before_it_acts
            a_delete_is_dropped_before_each_call
            each_call_of_an_overwrite_is_refused
            an_overwrite_is_dropped_after_each_call
            each_call_of_an_erasure_is_refused
            an_erasure_is_dropped_after_each_write
            a_hundred_thousand_files_fit_one_commit
        }
    };
}
