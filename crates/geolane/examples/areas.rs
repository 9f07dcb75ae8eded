//! Prints each row's area: `cargo run --release -p geolane --example areas -- data/countries.parquet name`.

use geolane::arrow::cast::AsArray;
use geolane::arrow::types::Float64Type;

fn main() -> Result<(), geolane::Error> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().unwrap_or("data/countries.parquet".into());
    let label = arguments.next().unwrap_or("name".into());

    for batch in geolane::open(path)?.columns([label]).results_only().measures(["area"]).batches()? {
        let batch = batch?;
        let labels = arrow_cast::cast(batch.column(0), &arrow_schema::DataType::Utf8)?;
        for (label, area) in labels.as_string::<i32>().iter().zip(batch.column(1).as_primitive::<Float64Type>()) {
            println!("{:>20.0}  {}", area.unwrap_or(f64::NAN), label.unwrap_or_default());
        }
    }
    Ok(())
}
