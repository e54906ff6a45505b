//! The few SVG shapes that the pictures are made of. Lengths are in pixels from the top left.

use std::fmt::Display;

pub(crate) const INK: &str = "#222222";
pub(crate) const FAINT: &str = "#c4c8cc";
/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
pub(crate) const PALETTE: [&str; 7] = [
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#f0e442",
];

// Font sizes.
pub(crate) const TITLE_FONT: u8 = 17;
pub(crate) const BODY_FONT: u8 = 13;
pub(crate) const LABEL_FONT: u8 = 11;

/// A rectangle with rounded corners. It starts white, with no outline and no tooltip.
pub(crate) struct Rect<'a> {
    left: f64,
    top: f64,
    width: f64,
    height: f64,
    fill: &'a str,
    outline: &'a str,
    tooltip: Option<&'a str>,
}

impl<'a> Rect<'a> {
    pub(crate) fn new(left: f64, top: f64, width: f64, height: f64) -> Self {
        Self {
            left,
            top,
            width,
            height,
            fill: "white",
            outline: "none",
            tooltip: None,
        }
    }

    pub(crate) fn fill(self, fill: &'a str) -> Self {
        Self { fill, ..self }
    }

    pub(crate) fn outline(self, outline: &'a str) -> Self {
        Self { outline, ..self }
    }

    pub(crate) fn tooltip(self, text: &'a str) -> Self {
        let tooltip = Some(text);
        Self { tooltip, ..self }
    }
}

/// A document in the making. Later shapes are drawn over earlier ones.
#[derive(Default)]
pub(crate) struct Svg {
    body: String,
}

impl Svg {
    pub(crate) fn rect(&mut self, rect: Rect) {
        let title = match rect.tooltip {
            Some(text) => format!("<title>{}</title>", escape(text)),
            None => String::new(),
        };
        self.body += &format!(
            "<rect x='{:.1}' y='{:.1}' width='{:.1}' height='{:.1}' rx='2' fill='{}' \
             stroke='{}'>{title}</rect>\n",
            rect.left, rect.top, rect.width, rect.height, rect.fill, rect.outline
        );
    }

    pub(crate) fn text(&mut self, left: f64, baseline: f64, font: u8, text: impl Display) {
        let text = escape(&text.to_string());
        self.body += &format!(
            "<text x='{left:.1}' y='{baseline:.1}' font-size='{font}' fill='{INK}'>{text}</text>\n"
        );
    }

    pub(crate) fn finish(self, width: f64, height: f64) -> String {
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width:.0}' height='{height:.0}' \
             viewBox='0 0 {width:.0} {height:.0}' font-family='sans-serif'>\n\
             <rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
            self.body
        )
    }
}

/// Text for an element's content. No user's text goes in an attribute.
fn escape(text: &str) -> String {
    const NOT_IN_XML: [char; 2] = ['\u{fffe}', '\u{ffff}'];
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(NOT_IN_XML, "\u{fffd}")
}
