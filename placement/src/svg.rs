//! The few SVG shapes that the pictures are made of.

use std::fmt::Display;

pub(crate) const INK: &str = "#222222";
pub(crate) const FAINT: &str = "#c4c8cc";
/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
pub(crate) const PALETTE: [&str; 7] = [
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#f0e442",
];

pub(crate) type Point = (f64, f64);

#[derive(Default)]
pub(crate) struct Svg(String);

impl Svg {
    /// A box, with a tooltip if `title` is not empty.
    pub(crate) fn rect(
        &mut self,
        (x, y): Point,
        (width, height): Point,
        fill: &str,
        stroke: &str,
        title: &str,
    ) {
        let title = if title.is_empty() {
            String::new()
        } else {
            format!("<title>{}</title>", escape(title))
        };
        self.0 += &format!(
            "<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' rx='2' fill='{fill}' \
             stroke='{stroke}'>{title}</rect>\n"
        );
    }

    pub(crate) fn text(&mut self, (x, y): Point, size: u8, text: impl Display) {
        let text = escape(&text.to_string());
        self.0 +=
            &format!("<text x='{x:.1}' y='{y:.1}' font-size='{size}' fill='{INK}'>{text}</text>\n");
    }

    pub(crate) fn finish(self, (width, height): Point) -> String {
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width:.0}' height='{height:.0}' \
             viewBox='0 0 {width:.0} {height:.0}' font-family='sans-serif'>\n\
             <rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
            self.0
        )
    }
}

/// Text for an element's content. No user's text goes in an attribute.
fn escape(text: &str) -> String {
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
