//! The result of a function.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, BooleanArray, Float64Array};
use arrow_schema::{DataType, FieldRef};
use geolane::GeometryColumn;
use geolane::layout::Encoding;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use pyo3_arrow::PyArray;
use pyo3_arrow::ffi::{to_array_pycapsules, to_schema_pycapsule};

use crate::error::raise;
use crate::views::field_without_views;

/// An Arrow array that indexes, compares and computes as a NumPy array does.
/// Pass it to `pyarrow.array`, `numpy.asarray`, `polars.Series` or another geolane function.
#[pyclass(module = "geolane", frozen, dict)]
pub struct Array {
    pub field: FieldRef,
    pub values: ArrayRef,
}

#[pymethods]
impl Array {
    /// The unit of a length, area or distance, such as "square metre".
    #[getter]
    fn unit(&self) -> Option<&String> {
        self.field.metadata().get("unit")
    }

    /// The metric that a length, area or distance was measured by.
    #[getter]
    fn metric(&self) -> Option<&String> {
        self.field.metadata().get("metric")
    }

    fn __len__(&self) -> usize {
        self.values.len()
    }

    fn __repr__(&self) -> String {
        let kind = self.field.extension_type_name().map_or_else(|| self.field.data_type().to_string(), String::from);
        let unit = self.unit().map(|unit| format!(", {unit}")).unwrap_or_default();
        format!("<geolane.Array {}: {} x {kind}{unit}>", self.field.name(), self.values.len())
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(to_schema_pycapsule(py, field_without_views(&self.field).as_ref())?)
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let field = field_without_views(&self.field);
        let values = py.detach(|| arrow_cast::cast(&self.values, field.data_type())).map_err(raise)?;
        Ok(to_array_pycapsules(py, field, &values, requested_schema)?)
    }

    /// A null is NaN among doubles, and else None. Boxes are rows of four doubles, and geometry is WKB.
    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(pyo3::exceptions::PyValueError::new_err(
                "Arrow data cannot become a NumPy array without a copy",
            ));
        }
        let values = match Encoding::of(&self.field) {
            None | Some(Encoding::Wkb) => Arc::clone(&self.values),
            Some(_) => GeometryColumn::new(&self.field, &self.values).and_then(|own| own.to_wkb()).map_err(raise)?,
        };
        py.import("numpy")?.call_method1("asarray", (to_numpy(py, values)?, dtype))
    }
}

fn to_numpy(py: Python<'_>, values: ArrayRef) -> PyResult<Bound<'_, PyAny>> {
    let numpy = py.import("numpy")?;
    let without_nulls = |values: ArrayRef| Bound::new(py, PyArray::from_array_ref(values))?.call_method0("__array__");
    match (values.data_type(), values.nulls().filter(|nulls| nulls.null_count() > 0)) {
        (DataType::Struct(_), _) => {
            let side = |side: &ArrayRef| {
                to_numpy(
                    py,
                    Arc::new(Float64Array::new(
                        side.as_primitive::<Float64Type>().values().clone(),
                        values.nulls().cloned(),
                    )),
                )
            };
            numpy.call_method1(
                "column_stack",
                (values.as_struct().columns().iter().map(side).collect::<PyResult<Vec<_>>>()?,),
            )
        }
        (_, None) => without_nulls(values),
        (data_type, Some(nulls)) => {
            let valid = BooleanArray::from(nulls.inner().clone());
            let all =
                numpy.call_method1("full", (values.len(), (*data_type == DataType::Float64).then_some(f64::NAN)))?;
            let present = arrow_select::filter::filter(&values, &valid).map_err(raise)?;
            all.set_item(without_nulls(Arc::new(valid))?, without_nulls(present)?)?;
            Ok(all)
        }
    }
}
