//! The figures as bars, one panel a workload.

use crate::{FRAME_POINTERS, Figure, OUTWARDS};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::error::Error;
use std::path::Path;

const PANELS: [(&str, &str); 2] = [("hot", "One stack, repeated"), ("wide", "Random stacks")];
const WIDTH: u32 = 880;
const LABELS_WIDTH: u32 = 240;
const ROW_HEIGHT: u32 = 26;
const HEADINGS_HEIGHT: u32 = 70;

type Drawn = Result<(), Box<dyn Error>>;

pub fn draw(figures: &[Figure], path: &Path) -> Drawn {
    let rows = |workload| -> Vec<_> { figures.iter().filter(|f| f.workload == workload).collect() };
    let subjects = rows(PANELS[0].0);
    let height = HEADINGS_HEIGHT + ROW_HEIGHT * subjects.len() as u32;
    let page = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    page.fill(&WHITE)?;
    let page = page.titled("Million frames a second", ("sans-serif", 22))?;
    let (labels, panels) = page.split_horizontally(LABELS_WIDTH);

    for (row, subject) in subjects.iter().enumerate() {
        let label = match subject.library.as_str() {
            FRAME_POINTERS => "frame pointers, unchecked".into(),
            library => format!("{library}: {}", subject.interface),
        };
        let at = (LABELS_WIDTH as i32 - 10, row_middle(row));
        labels.draw_text(&label, &text(HPos::Right), at)?;
    }
    for (area, (workload, title)) in panels.split_evenly((1, PANELS.len())).iter().zip(PANELS) {
        let rows = rows(workload);
        if rows.is_empty() {
            return Err(format!("the results have no workload {workload}").into());
        }
        area.draw_text(title, &text(HPos::Left), (0, ROW_HEIGHT as i32 / 2))?;
        draw_bars(area, &rows)?;
    }
    Ok(page.present()?)
}

fn draw_bars(area: &DrawingArea<SVGBackend, Shift>, rows: &[&Figure]) -> Drawn {
    let speed = |figure: &Figure| 1000.0 / figure.ns_per_frame;
    let fastest = rows.iter().map(|row| speed(row)).fold(0.0, f64::max);
    let room = f64::from(area.dim_in_pixel().0 - 60);
    for (row, figure) in rows.iter().enumerate() {
        let colour = match figure.library.as_str() {
            OUTWARDS => RGBColor(0x1f, 0x6f, 0xd0),
            FRAME_POINTERS => RGBColor(0xd4, 0xd8, 0xdd),
            _ => RGBColor(0x7a, 0x82, 0x8c),
        };
        let (end, middle) = (
            (speed(figure) / fastest * room).ceil() as i32,
            row_middle(row),
        );
        let corners = [(0, middle - 9), (end, middle + 9)];
        area.draw(&Rectangle::new(corners, colour.filled()))?;
        let value = format!("{:.*}", usize::from(speed(figure) < 10.0), speed(figure));
        area.draw_text(&value, &text(HPos::Left), (end + 6, middle))?;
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
