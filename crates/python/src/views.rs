//! pyarrow cannot filter or take views, and DuckDB filters a stream through pyarrow. So none is given out.

use arrow_schema::{DataType, FieldRef, Schema};
use geolane::io::map_fields;

pub fn field_without_views(field: &FieldRef) -> FieldRef {
    map_fields(field, &mut |leaf| match leaf.data_type() {
        DataType::BinaryView => leaf.clone().with_data_type(DataType::LargeBinary),
        DataType::Utf8View => leaf.clone().with_data_type(DataType::LargeUtf8),
        _ => leaf.clone(),
    })
}

pub fn without_views(schema: &Schema) -> Schema {
    Schema::new_with_metadata(
        Vec::from_iter(schema.fields().iter().map(field_without_views)),
        schema.metadata().clone(),
    )
}
