//! Shows an error in the text that caused it.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::{ProgramError, Span};

impl ProgramError {
    pub(crate) fn new(message: impl Into<String>, span: impl Into<Option<Span>>) -> ProgramError {
        ProgramError { message: message.into(), span: span.into() }
    }

    /// The message, with the line and column of its cause in `source`, and that line with carets under it.
    /// `name` says where the source came from. There are no colors, and no final newline.
    pub fn render(&self, name: &str, source: &str) -> String {
        let range = self.span.map(|span| span.start as usize..span.end as usize);
        let snippet = range
            .filter(|range| source.get(range.clone()).is_some())
            .map(|range| Snippet::source(source).path(name).annotation(AnnotationKind::Primary.span(range)));
        let title = Level::ERROR.primary_title(self.message.as_str());
        Renderer::plain().render(&[Group::with_title(title).elements(snippet)])
    }
}
