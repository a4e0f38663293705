//! Files that other crates ship, read from where cargo unpacks them.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The folder of a crate, which is fetched if need be.
pub fn crate_folder(name: &str, version: &str) -> Result<PathBuf> {
    if let Some(folder) = unpacked_folder(name, version) {
        return Ok(folder);
    }
    // `cargo info` unpacks the one crate. Depending on it would fetch and build a great many more.
    let package = format!("{name}@{version}");
    let output = Command::new("cargo").args(["info", &package]).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot fetch {package}: {}", String::from_utf8_lossy(&output.stderr));
    unpacked_folder(name, version)
        .with_context(|| format!("cargo did not unpack {package} in its home folder"))
}

fn unpacked_folder(name: &str, version: &str) -> Option<PathBuf> {
    let home =
        env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    let registries = home.join("registry/src").read_dir().ok()?.flatten();
    registries
        .map(|registry| registry.path().join(format!("{name}-{version}")))
        .find(|folder| folder.is_dir())
}
