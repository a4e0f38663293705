//! Finds the files that a path, folder or glob stands for, and opens them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::WalkDir;

use super::ReadOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    Parquet,
    Csv,
    Json,
    Arrow,
}

/// One or more files of one format, as they were when it was found.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub format: FileFormat,
    pub files: Vec<DataFile>,
    /// The folder, if that is what was named.
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    pub path: PathBuf,
    /// In lower case, and from before that of any compression.
    pub extension: String,
    compression: FileCompressionType,
    encoding: Option<&'static Encoding>,
    /// Size and time of last change.
    version: (u64, SystemTime),
}

/// The path that a location means. `~/` is the home folder.
pub fn local_path(location: &str) -> Result<PathBuf> {
    if let Some(rest) = location.strip_prefix("~/") {
        return Ok(dirs::home_dir().context("there is no home folder")?.join(rest));
    }
    if !location.contains("://") {
        return Ok(location.into());
    }
    let url = url::Url::parse(location).ok().filter(|url| url.scheme() == "file");
    url.and_then(|url| url.to_file_path().ok()).context("only local files are supported")
}

impl Source {
    pub fn find(location: &str, options: &ReadOptions) -> Result<Source> {
        let path = local_path(location)?;
        let is_glob = !path.exists() && location.contains(['*', '?', '[']);
        let roots = if is_glob {
            let hide_dot_files =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            glob::glob_with(&path.to_string_lossy(), hide_dot_files)?.collect::<Result<_, _>>()?
        } else {
            vec![path.clone()]
        };
        let mut files = Vec::new();
        for root in roots {
            for path in if root.is_dir() { files_below(&root)? } else { vec![root] } {
                files.push(DataFile::new(path, options.encoding)?);
            }
        }
        files.sort_by(|left, right| left.path.cmp(&right.path));
        files.dedup();
        ensure!(!files.is_empty(), "there is no such file");
        let format = |file: &DataFile| file.format().or(options.input_format);
        // A README beside the data is no part of it.
        let rank = |file: &DataFile| (format(file).is_some(), file.extension != "txt");
        let best = files.iter().map(rank).max();
        files.retain(|file| Some(rank(file)) == best);
        let first = format(&files[0]).context("the extension tells no format: give --input-format")?;
        if let Some(other) = files.iter().find(|file| format(file) != Some(first)) {
            let (first, other) = (files[0].path.display(), other.path.display());
            bail!("{first} and {other} differ in format: choose some with a glob, such as *.parquet");
        }
        Ok(Source { format: first, files, folder: path.is_dir().then_some(path) })
    }

    /// Names the file in an error, unless it is the only one.
    pub fn about<T>(&self, file: &DataFile, outcome: Result<T>) -> Result<T> {
        if self.files.len() == 1 { outcome } else { outcome.with_context(|| file.path.display().to_string()) }
    }
}

/// All but those that are hidden or, like Spark's `_SUCCESS`, about the data.
fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(folder).follow_links(true).min_depth(1).into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && (!name.starts_with('_') || name.contains(['=', '.']))
    });
    let entries: Vec<_> = entries.collect::<Result<_, _>>()?;
    Ok(entries
        .into_iter()
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
        .collect())
}

impl DataFile {
    fn new(path: PathBuf, encoding: Option<&'static Encoding>) -> Result<DataFile> {
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file: save its contents to one");
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (stem, last) = name.rsplit_once('.').unwrap_or_default();
        let compression = match last {
            "gz" | "gzip" => FileCompressionType::GZIP,
            "zst" | "zstd" => FileCompressionType::ZSTD,
            "bz2" => FileCompressionType::BZIP2,
            "xz" => FileCompressionType::XZ,
            _ => FileCompressionType::UNCOMPRESSED,
        };
        let extension =
            if compression.is_compressed() { stem.rsplit_once('.').unwrap_or_default().1 } else { last };
        let version = (metadata.len(), metadata.modified()?);
        Ok(DataFile { path, extension: extension.into(), compression, encoding, version })
    }

    fn format(&self) -> Option<FileFormat> {
        match self.extension.as_str() {
            "parquet" | "parq" | "pq" => Some(FileFormat::Parquet),
            "csv" | "tsv" | "tab" | "psv" | "txt" => Some(FileFormat::Csv),
            "json" | "jsonl" | "ndjson" => Some(FileFormat::Json),
            "arrow" | "arrows" | "feather" | "ipc" => Some(FileFormat::Arrow),
            _ => None,
        }
    }

    /// Whether an offset in its text is the same offset in the file.
    pub fn is_plain(&self) -> bool {
        !self.compression.is_compressed() && self.encoding.is_none()
    }

    /// A range of the bytes of its text, as UTF-8. Only in a [plain](Self::is_plain) file is it quick to start
    /// far in.
    pub fn text(&self, bytes: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let mut file = File::open(&self.path)?;
        let metadata = file.metadata()?;
        ensure!((metadata.len(), metadata.modified()?) == self.version, "it has changed since it was opened");
        let length = bytes.end - bytes.start;
        if self.is_plain() {
            file.seek(SeekFrom::Start(bytes.start))?;
            return Ok(Box::new(file.take(length)));
        }
        let raw = self.compression.convert_read(file)?;
        let mut text = DecodeReaderBytesBuilder::new().encoding(self.encoding).bom_override(true).build(raw);
        std::io::copy(&mut (&mut text).take(bytes.start), &mut std::io::sink())?;
        Ok(Box::new(text.take(length)))
    }
}
