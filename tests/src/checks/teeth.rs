//! The suite has teeth: with one conflict rule taken away, the check that guards it fails.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use super::{WENT_THROUGH, guards, overwrite, races};
use crate::rig::Rig;
use crate::seams::Rule;

pub(crate) async fn without_the_rule_on_changed_deletes(rig: &Rig) {
    fails_without(rig, Rule::SameDeletes, races::of_two_deletes_on_one_file_the_later_conflicts).await;
}

pub(crate) async fn without_the_rule_on_live_files(rig: &Rig) {
    fails_without(rig, Rule::FilesLive, races::a_mask_conflicts_with_the_drop_of_its_file).await;
}

pub(crate) async fn without_the_rule_on_added_files(rig: &Rig) {
    fails_without(rig, Rule::NoRowsAdded, overwrite::a_twin_on_an_empty_day_is_a_conflict).await;
}

pub(crate) async fn without_the_rule_on_idempotency_keys(rig: &Rig) {
    fails_without(rig, Rule::KeyUnused, guards::twins_with_one_key_commit_once).await;
}

/// Fails unless the check fails, and does so because a change that should have lost was committed.
pub(super) async fn fails_without(rig: &Rig, rule: Rule, check: impl AsyncFnOnce(&Rig)) {
    let outcome = AssertUnwindSafe(check(&rig.blind_to(rule))).catch_unwind().await;
    let Err(failure) = outcome else { panic!("the check still passes without {rule:?}") };
    let complaint = failure.downcast_ref::<String>().map_or("", String::as_str);
    assert!(complaint.starts_with(WENT_THROUGH), "without {rule:?} the check fails for another reason: {complaint}");
}
