//! `geolane plot`.

use std::path::PathBuf;

use clap::Args;
use geolane::{Metric, PlotOptions, Result};

use crate::arguments::metric_parser;
use crate::input::{Input, Selection};
use crate::{format, terminal};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// A .png file or URL, or - for standard output
    #[arg(short, long, value_name = "MAP.png")]
    output: PathBuf,
    /// A column, or else length, perimeter, area or vertices
    #[arg(long, alias = "colour", value_name = "COLUMN_OR_MEASURE")]
    color: Option<String>,
    /// The longer side of the map, in pixels
    #[arg(long, value_name = "PIXELS", default_value_t = PlotOptions::default().size, value_parser = clap::value_parser!(u32).range(200..=8000))]
    size: u32,
    /// What an edge is, for --color with a measure
    #[arg(long, ignore_case = true, default_value = "auto", value_parser = metric_parser())]
    metric: Metric,
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let options = PlotOptions { color: arguments.color.clone(), size: arguments.size, overwrite: arguments.overwrite };
    let scan = arguments.selection.apply(&arguments.input.open(false)?).metric(arguments.metric);
    let plotted = terminal::with_progress(scan, |scan| scan.plot(&arguments.output, &options))?;
    terminal::report(&plotted.report, arguments.selection.preparation.verbose);
    terminal::say(format_args!(
        "drew {} on {} by {} pixels",
        format::plural(plotted.rows, "row"),
        plotted.width,
        plotted.height
    ));
    Ok(())
}
