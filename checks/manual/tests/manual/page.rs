//! What the checks need of a Markdown file.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(crate) struct Page {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
    pub(crate) blocks: Vec<Block>,
    /// Each with its offset in the text.
    pub(crate) links: Vec<(usize, String)>,
    pub(crate) anchors: Vec<String>,
}

/// A block of code.
pub(crate) struct Block {
    /// What follows the opening fence, such as `sh` or `rust,ignore`.
    pub(crate) language: String,
    /// The comment just before it.
    pub(crate) mark: Option<String>,
    pub(crate) body: Range<usize>,
}

impl Page {
    pub(crate) fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        Self::parse(path, text)
    }

    pub(crate) fn parse(path: PathBuf, text: String) -> Self {
        let (mut blocks, mut links, mut anchors) = (Vec::new(), Vec::new(), Vec::new());
        let (mut comment, mut words) = (None, String::new());
        for (event, range) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Html(html) => {
                    let inner =
                        html.trim().strip_prefix("<!--").and_then(|it| it.strip_suffix("-->"));
                    comment = inner.map(|it| it.trim().to_owned());
                }
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language = match kind {
                        CodeBlockKind::Fenced(language) => language.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    let whole = &text[range.clone()];
                    let after =
                        |newline: Option<usize>| range.start + newline.map_or(0, |it| it + 1);
                    let body = after(whole.find('\n'))..after(whole.rfind('\n'));
                    blocks.push(Block { language, mark: comment.take(), body });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    links.push((range.start, dest_url.into_string()));
                }
                Event::Start(Tag::Heading { .. }) => words.clear(),
                Event::Text(part) | Event::Code(part) => {
                    words += &part;
                    comment = None;
                }
                Event::End(TagEnd::Heading(_)) => anchors.push(anchor(&words)),
                _ => {}
            }
        }
        Self { path, text, blocks, links, anchors }
    }

    pub(crate) fn name(&self) -> String {
        self.path.strip_prefix(crate::root()).unwrap_or(&self.path).display().to_string()
    }

    /// The file and line of `offset`.
    pub(crate) fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name(), self.text[..offset].matches('\n').count() + 1)
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let dashed = heading.to_lowercase().replace(' ', "-");
    dashed.chars().filter(|&it| it.is_alphanumeric() || it == '-' || it == '_').collect()
}
