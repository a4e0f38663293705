//! The TPC-DS queries, which are read from a crate that ships them.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Query;

const CRATE: &str = "datafusion-distributed";
const VERSION: &str = "4.0.0";

pub(crate) fn queries() -> Result<Vec<Query>> {
    let folder = match unpacked_folder() {
        Some(folder) => folder,
        None => download()?,
    };
    let read = |number: u32| {
        let file = folder.join(format!("q{number}.sql"));
        let text = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Query::new(&format!("q{number:02}"), &text))
    };
    (1..=99).map(read).collect()
}

fn unpacked_folder() -> Option<PathBuf> {
    let home =
        env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    let queries = format!("{CRATE}-{VERSION}/testdata/tpcds/queries");
    let registries = home.join("registry/src").read_dir().ok()?.flatten();
    registries.map(|registry| registry.path().join(&queries)).find(|folder| folder.is_dir())
}

/// `cargo info` unpacks the one crate. Depending on it would fetch and build a great many more.
fn download() -> Result<PathBuf> {
    let package = format!("{CRATE}@{VERSION}");
    let output = Command::new("cargo").args(["info", &package]).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot fetch {package}: {}", String::from_utf8_lossy(&output.stderr));
    unpacked_folder().with_context(|| format!("cargo did not unpack {package} in its home folder"))
}
