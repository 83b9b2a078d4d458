//! Claude's limits on the width and height of images.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::turn::{Input, Turn};
use crate::media::Media;

pub(super) const MAX_PIXELS: usize = 8_000;
/// The limit in a request that has more than [`MANY`] images.
pub(super) const MAX_PIXELS_AMONG_MANY: usize = 2_000;
pub(super) const MANY: usize = 20;
/// How far the count is brought down by leaving old images out, so that the next few images change nothing more.
const FEW: usize = MANY / 2;

const LEFT_OUT: &str = "(An image was left out: this model takes at most 20 images in a request that has one over \
    2,000 pixels wide or high.)";

/// The longer side in pixels, or 0 if the header cannot be read.
pub(super) fn longer_side(image: &Media) -> usize {
    let data = image.base64().as_bytes();
    // A JPEG's size comes after its metadata, which may be long.
    let size = [256, 1 << 18, usize::MAX].into_iter().find_map(|length| {
        imagesize::blob_size(&BASE64_STANDARD.decode(&data[..length.min(data.len())]).ok()?).ok()
    });
    size.map_or(0, |size| size.width.max(size.height))
}

struct Sent<'t, 'a> {
    input: &'t mut Input<'a>,
    is_large: bool,
    /// How many replies came before it.
    round: usize,
}

/// Replaces images with a note until the request has few images, or no large one. Old images go before new ones.
pub(super) fn thin_out(turns: &mut [Turn<'_>]) {
    let (mut sent, mut round) = (Vec::new(), 0);
    for turn in turns {
        let inputs: Vec<_> = match turn {
            Turn::User(inputs) => inputs.iter_mut().collect(),
            Turn::Results(answers) => answers.iter_mut().flat_map(|it| &mut it.mixed).collect(),
            Turn::Assistant(_) => {
                make_room(&mut sent, round);
                round += 1;
                continue;
            }
        };
        for input in inputs {
            if let Input::Media(media) = input
                && media.is_image()
            {
                let is_large = longer_side(media) > MAX_PIXELS_AMONG_MANY;
                sent.push(Sent { input, is_large, round });
            }
        }
    }
    make_room(&mut sent, round);
}

fn make_room(sent: &mut Vec<Sent<'_, '_>>, round: usize) {
    let mut count = sent.len();
    if count <= MANY {
        return;
    }
    let new = || sent.iter().filter(|image| image.round == round);
    // A new large image can stay only if small old ones go.
    let any_may_go = new().count() <= MANY && new().any(|image| image.is_large);
    sent.retain_mut(|image| {
        let floor = if image.round == round { MANY } else { FEW };
        let goes = count > floor && (image.is_large || any_may_go);
        if goes {
            *image.input = Input::Text(LEFT_OUT.into());
            count -= 1;
        }
        !goes
    });
}
