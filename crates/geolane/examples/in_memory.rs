//! Measures a record batch that the program already holds: `cargo run -p geolane --example in_memory`.

use arrow_schema::Schema;
use geo_types::line_string;
use geolane::arrow::RecordBatch;
use geolane::layout::GeometryArray;
use geolane::{Crs, Metric};

fn main() -> Result<(), geolane::Error> {
    let helsinki_to_tallinn = line_string![(x: 24.95, y: 60.17), (x: 24.75, y: 59.44)];
    let ferries = GeometryArray::from_geometries([Some(&helsinki_to_tallinn)], Crs::crs84().into())?;
    let (field, column) = ferries.to_arrow("route")?;
    let batch = RecordBatch::try_new(Schema::new(vec![field]).into(), vec![column])?;

    println!("{:.0} m", geolane::length(&batch, "route", Metric::Auto)?.value(0));
    Ok(())
}
