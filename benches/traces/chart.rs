//! The speed-up in real programs as bars, one panel for each kind of profiler.

use crate::programs::Profiled;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::error::Error;
use std::path::Path;

const PANELS: [(&str, &str); 2] = [("timer", "Sampled at 1 kHz"), ("malloc", "At every malloc")];
const WIDTH: u32 = 760;
const LABELS_WIDTH: u32 = 100;
const ROW_HEIGHT: u32 = 26;
const HEADINGS_HEIGHT: u32 = 70;

type Drawn = Result<(), Box<dyn Error>>;

pub fn draw(figures: &[Profiled], path: &Path) -> Drawn {
    let rows = |at| Vec::from_iter(figures.iter().filter(|it| it.at == at));
    let programs = rows(PANELS[0].0);
    let height = HEADINGS_HEIGHT + ROW_HEIGHT * programs.len() as u32;
    let page = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    page.fill(&WHITE)?;
    let page = page.titled("Times as fast as libunwind (grey)", ("sans-serif", 22))?;
    let (labels, panels) = page.split_horizontally(LABELS_WIDTH);

    for (row, figure) in programs.iter().enumerate() {
        let at = (LABELS_WIDTH as i32 - 10, row_middle(row));
        labels.draw_text(&figure.program, &text(HPos::Right), at)?;
    }
    let largest = figures.iter().map(Profiled::speed_up).fold(1.0, f64::max);
    for (area, (at, title)) in panels.split_evenly((1, PANELS.len())).iter().zip(PANELS) {
        area.draw_text(title, &text(HPos::Left), (0, ROW_HEIGHT as i32 / 2))?;
        draw_bars(area, &rows(at), largest)?;
    }
    Ok(page.present()?)
}

fn draw_bars(area: &DrawingArea<SVGBackend, Shift>, rows: &[&Profiled], largest: f64) -> Drawn {
    let length = |ratio: f64| (ratio / largest * f64::from(area.dim_in_pixel().0 - 60)) as i32;
    for (row, figure) in rows.iter().enumerate() {
        let (ratio, middle) = (figure.speed_up(), row_middle(row));
        let bar = |ratio, top, bottom, colour: RGBColor| {
            Rectangle::new(
                [(0, middle + top), (length(ratio), middle + bottom)],
                colour.filled(),
            )
        };
        area.draw(&bar(ratio, -10, 3, RGBColor(0x1f, 0x6f, 0xd0)))?;
        area.draw(&bar(1.0, 4, 9, RGBColor(0x7a, 0x82, 0x8c)))?;
        area.draw_text(
            &format!("{ratio:.1}"),
            &text(HPos::Left),
            (length(ratio) + 6, middle - 3),
        )?;
    }
    Ok(())
}

/// The first row is left for the panels' titles.
fn row_middle(row: usize) -> i32 {
    (ROW_HEIGHT * (row as u32 + 1) + ROW_HEIGHT / 2) as i32
}

fn text(align: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", 16)).pos(Pos::new(align, VPos::Center))
}
