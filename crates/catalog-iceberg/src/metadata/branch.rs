//! The branch that metadata is read and committed on.

use lakecull_core::{Error, Result};

use super::{Metadata, Reference, not_metadata};

impl Metadata {
    /// Makes `branch` the one that is read and committed to. One that does not exist yet starts at the head of `main`.
    pub(crate) fn switch_to(&mut self, branch: &str) -> Result<()> {
        // Nessie would take the snapshot and pass over the branch, and so publish the change.
        if !self.keeps_history {
            return Err(Error::unsupported(
                "its catalog keeps only the newest snapshot, and so no branches of a table; on Nessie, put one of \
                 Nessie's own branches in the address and leave out `LakeBuilder::branch`",
            ));
        }
        branch.clone_into(&mut self.branch);
        let Some(reference) = self.refs.get(branch) else { return Ok(()) };
        let head = self.branch_head().filter(|id| self.snapshot(*id).is_some());
        let head = head.ok_or_else(|| not_metadata(format!("the snapshot of '{branch}' is not listed")))?;
        if !is_branch(reference) {
            return Err(Error::invalid(format!(
                "'{branch}' is a tag, not a branch; it cannot be changed, and `Scan::snapshot({head})` reads it"
            )));
        }
        self.head = Some(head);
        Ok(())
    }

    /// The snapshot that the catalog has for the branch; none until the branch's first commit.
    pub(crate) fn branch_head(&self) -> Option<i64> {
        self.refs.get(&self.branch)?.get("snapshot-id")?.as_i64()
    }

    /// The branch's entry once it is at this snapshot, with the retention settings that it has now.
    pub(crate) fn branch_at(&self, snapshot: i64) -> Reference {
        let mut branch = self.refs.get(&self.branch).cloned().unwrap_or_default();
        branch.extend([("snapshot-id".to_owned(), snapshot.into()), ("type".to_owned(), "branch".into())]);
        branch
    }

    /// The names of the branches that have a snapshot.
    pub(crate) fn branches(&self) -> Vec<String> {
        self.refs.iter().filter(|(_, reference)| is_branch(reference)).map(|(name, _)| name.clone()).collect()
    }
}

fn is_branch(reference: &Reference) -> bool {
    reference.get("type").and_then(|kind| kind.as_str()).is_some_and(|kind| kind.eq_ignore_ascii_case("branch"))
}
