//! Makes `COPY TO` all or nothing: it writes into a hidden folder, whose files move into place on success.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Analyze, LogicalPlan};
use tempfile::TempDir;
use url::Url;
use walkdir::WalkDir;

use crate::error::unwritable;

/// Files on their way to a target. Dropping it deletes them.
pub struct Staging {
    folder: TempDir,
    /// Where the folder's contents go.
    destination: PathBuf,
}

impl Staging {
    /// Points a plan that copies to a local path at a staging folder. Other plans stay as they are.
    pub(crate) fn redirect(plan: LogicalPlan) -> Result<(LogicalPlan, Option<Staging>), DataFusionError> {
        match plan {
            LogicalPlan::Copy(mut copy) => {
                let target = &copy.output_url;
                let (staging, url) = Staging::new(target).map_err(|error| unwritable(target, &error))?;
                copy.output_url = url;
                Ok((LogicalPlan::Copy(copy), Some(staging)))
            }
            LogicalPlan::Analyze(analyze) => {
                let (input, staging) = Staging::redirect(Arc::unwrap_or_clone(analyze.input))?;
                Ok((LogicalPlan::Analyze(Analyze { input: input.into(), ..analyze }), staging))
            }
            plan => Ok((plan, None)),
        }
    }

    /// Also gives the URL to write to instead. It ends as the target does: that decides between a file and a
    /// folder.
    fn new(target: &str) -> Result<(Staging, String)> {
        let path = std::path::absolute(crate::files::local_path(target)?)?;
        let path = if path.exists() { path.canonicalize()? } else { path };
        ensure!(!path.exists() || path.is_file() || path.is_dir(), "it is neither a file nor a folder");
        // A rename cannot leave its file system, so the staging folder is as near the target as can be.
        let destination = path.ancestors().find(|folder| folder.is_dir()).context("it is in no folder")?;
        let folder = tempfile::Builder::new().prefix(".arcweld-").tempdir_in(destination)?;
        let staged = folder.path().join(path.strip_prefix(destination)?);
        let is_folder = target.ends_with('/') || path.is_dir();
        let url = if is_folder { Url::from_directory_path(staged) } else { Url::from_file_path(staged) };
        let url = url.map_err(|()| anyhow!("it is no valid path"))?;
        Ok((Staging { folder, destination: destination.into() }, url.into()))
    }

    /// Moves the files into place.
    pub fn publish(self) -> Result<(), DataFusionError> {
        self.move_files().map_err(|error| unwritable(self.destination.display(), &error))
    }

    fn move_files(&self) -> Result<()> {
        for entry in WalkDir::new(&self.folder).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            let target = self.destination.join(entry.path().strip_prefix(&self.folder)?);
            let moved = if entry.file_type().is_dir() {
                fs::create_dir_all(&target)
            } else {
                if let Ok(replaced) = target.metadata() {
                    fs::set_permissions(entry.path(), replaced.permissions())?;
                }
                fs::rename(entry.path(), &target)
            };
            moved.with_context(|| target.display().to_string())?;
        }
        Ok(())
    }
}
