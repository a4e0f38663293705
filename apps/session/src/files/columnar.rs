//! Parquet and Arrow files, which DataFusion reads.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::TableProvider;
use datafusion::datasource::listing::{ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::SessionState;
use datafusion::execution::options::{ArrowReadOptions, ReadOptions};
use datafusion::prelude::ParquetReadOptions;
use url::Url;

use super::source::{FileFormat, Source};

pub async fn open(source: &Source, state: &SessionState) -> Result<Arc<dyn TableProvider>> {
    let (config, defaults) = (state.config(), state.default_table_options());
    let mut options = match source.format {
        FileFormat::Arrow => ArrowReadOptions::default().to_listing_options(config, defaults),
        _ => ParquetReadOptions::default().to_listing_options(config, defaults),
    }
    .with_file_extension("");
    let mut urls = Vec::new();
    let mut schemas = Vec::new();
    for file in &source.files {
        let url = url(&file.path)?;
        let schema = async {
            // DataFusion passes over an empty file, but it is a write that never finished.
            ensure!(file.path.metadata()?.len() > 0, "the file is empty");
            Ok(Schema::clone(&*options.infer_schema(state, &url).await?))
        };
        schemas.push(source.about(file, schema.await)?);
        urls.push(url);
    }
    if let Some(folder) = source.folder.as_ref().filter(|folder| is_partitioned(source, folder)) {
        let extension = source.files[0].path.extension();
        let is_uniform = source.files.iter().all(|file| file.path.extension() == extension);
        ensure!(is_uniform, "the files of a partitioned folder must have the same extension");
        options.file_extension = extension.unwrap_or_default().to_string_lossy().into();
        urls = vec![url(folder)?];
        let keys = options.infer_partitions(state, &urls[0]).await?.into_iter();
        let keys = keys.filter(|key| schemas[0].field_with_name(key).is_err());
        options.table_partition_cols = keys.map(|key| (key, DataType::Utf8)).collect();
    }
    let schema = Arc::new(merged(&schemas)?);
    let table =
        ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    let statistics = state.runtime_env().cache_manager.get_file_statistic_cache();
    Ok(Arc::new(ListingTable::try_new(table)?.with_cache(statistics)))
}

/// Whether its folders are named `key=value`.
fn is_partitioned(source: &Source, folder: &Path) -> bool {
    let between = source.files[0].path.strip_prefix(folder).ok().and_then(Path::parent);
    between.is_some_and(|between| between.to_string_lossy().contains('='))
}

/// The columns of all files. One that some file lacks is NULL there.
fn merged(schemas: &[Schema]) -> Result<Schema> {
    let all = Schema::try_merge(schemas.iter().cloned()).context("the files' columns disagree")?;
    let fields = all.fields().iter().map(|field| {
        let is_missing = schemas.iter().any(|schema| schema.fields().find(field.name()).is_none());
        Field::clone(field).with_nullable(field.is_nullable() || is_missing)
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

/// Through a URL, no character of the name counts as a glob.
fn url(path: &Path) -> Result<ListingTableUrl> {
    let path = path.canonicalize()?;
    let url = if path.is_dir() { Url::from_directory_path(&path) } else { Url::from_file_path(&path) };
    Ok(ListingTableUrl::try_new(url.map_err(|()| anyhow!("it is no valid path"))?, None)?)
}
