//! SVG to PNG. A model writes the SVG, so it can reach nothing outside itself.

use hames::BoxError;
use resvg::{
    tiny_skia::{Pixmap, Transform},
    usvg::{ImageHrefResolver, Options, Resolvers, Tree, roxmltree},
};

const MAX_BYTES: usize = 200_000;
const MAX_TAGS: usize = 2_000;
/// These would be left out in silence, and the user would pay for a wrong picture.
const UNSUPPORTED: [&str; 4] = ["text", "image", "feImage", "foreignObject"];

/// What a drawing is painted on.
pub(crate) enum Ground {
    /// A clear sheet of the drawing's shape, with this many pixels on its longer side.
    Blank(u32),
    /// This PNG, which the drawing is stretched to cover.
    Image(Vec<u8>),
}

pub(crate) fn render(svg: &str, ground: Ground) -> Result<Vec<u8>, BoxError> {
    let tree = parse(svg)?;
    let (width, height) = (tree.size().width(), tree.size().height());
    let mut sheet = match ground {
        Ground::Image(png) => Pixmap::decode_png(&png)?,
        Ground::Blank(size) => {
            let pixels = |side: f32| (side / width.max(height) * size as f32).round() as u32;
            Pixmap::new(pixels(width), pixels(height)).ok_or("the drawing is too narrow to show")?
        }
    };
    let fit = Transform::from_scale(sheet.width() as f32 / width, sheet.height() as f32 / height);
    resvg::render(&tree, fit, &mut sheet.as_mut());
    Ok(sheet.encode_png()?)
}

fn parse(svg: &str) -> Result<Tree, BoxError> {
    if svg.len() > MAX_BYTES || svg.matches('<').count() > MAX_TAGS {
        return Err(format!(
            "an SVG may have {MAX_BYTES} bytes and {MAX_TAGS} tags; add the rest with `edit`"
        )
        .into());
    }
    if svg.contains("<!ENTITY") {
        return Err("entities are not supported; write the text out".into());
    }
    let with_doctype = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let xml = roxmltree::Document::parse_with_options(svg.trim(), with_doctype)
        .map_err(|fault| format!("the SVG is not well formed: {fault}"))?;
    let mut tags = xml.descendants().map(|node| node.tag_name().name());
    if let Some(tag) = tags.find(|tag| UNSUPPORTED.contains(tag)) {
        return Err(format!("`<{tag}>` is not supported; use shapes and paths").into());
    }
    // By default an `href` can name any local file.
    let image_href = ImageHrefResolver {
        resolve_string: Box::new(|_, _, _| None),
        resolve_data: Box::new(|_, _, _, _| None),
    };
    let options = Options { max_depth: 32, ..Options::default() };
    Ok(Tree::from_xmltree(&xml, &options, &Resolvers { image_href })?)
}
