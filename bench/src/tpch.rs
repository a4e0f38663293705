//! Generates TPC-H's tables.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use datafusion::arrow::array::RecordBatchReader;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow,
    SupplierArrow,
};

/// Small enough that threads can share each of the larger tables.
const ROW_GROUP_ROWS: usize = 1 << 17;

/// Makes a folder with each table as NAME.parquet.
///
/// The folder appears only when it is whole, so an interrupted run leaves nothing to be taken for the tables.
pub fn generate_tpch(folder: &Path, scale: f64) -> Result<()> {
    let parent = folder.parent().context("it has no parent")?;
    std::fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    let tables: [(&str, Box<dyn RecordBatchReader + Send>); 8] = [
        ("customer", Box::new(CustomerArrow::new(CustomerGenerator::new(scale, 1, 1)))),
        ("lineitem", Box::new(LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)))),
        ("nation", Box::new(NationArrow::new(NationGenerator::new(scale, 1, 1)))),
        ("orders", Box::new(OrderArrow::new(OrderGenerator::new(scale, 1, 1)))),
        ("part", Box::new(PartArrow::new(PartGenerator::new(scale, 1, 1)))),
        ("partsupp", Box::new(PartSuppArrow::new(PartSuppGenerator::new(scale, 1, 1)))),
        ("region", Box::new(RegionArrow::new(RegionGenerator::new(scale, 1, 1)))),
        ("supplier", Box::new(SupplierArrow::new(SupplierGenerator::new(scale, 1, 1)))),
    ];
    std::thread::scope(|scope| {
        let writers = tables.map(|(name, rows)| {
            let path = draft.path().join(name).with_extension("parquet");
            scope.spawn(move || write(&path, rows))
        });
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    Ok(std::fs::rename(draft.path(), folder)?)
}

fn write(path: &Path, rows: Box<dyn RecordBatchReader + Send>) -> Result<()> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    let mut writer = ArrowWriter::try_new(File::create(path)?, rows.schema(), Some(properties.build()))?;
    for batch in rows {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}
