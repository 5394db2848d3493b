//! The debug log. Every crate records its choices with `tracing::debug!`; this prints them.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// With `wanted`, prints this process's debug events on stderr. A program that has set a subscriber of its own keeps
/// that, and gets the events there.
pub fn start_if(wanted: bool) {
    if wanted {
        let subscriber = tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_writer(std::io::stderr);
        let _ = subscriber.event_format(Line).try_init();
    }
}

/// `ringmesh: debug: `, then the message.
struct Line;

impl<S: Subscriber + for<'a> LookupSpan<'a>, F: for<'a> FormatFields<'a> + 'static> FormatEvent<S, F> for Line {
    fn format_event(&self, context: &FmtContext<'_, S, F>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        line.write_str("ringmesh: debug: ")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
