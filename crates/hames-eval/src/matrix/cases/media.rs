use hames_protocol::{Content, ErrorKind, Media, Message, Part, Request, Role, ToolResult};

use super::{
    Checked, QUESTION, always, calling, error_of, parts, request, require, same, with_tools,
};
use crate::matrix::{Halt, Rig, Trial};

/// One red pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

pub(super) fn pixel() -> Media {
    Media::from_base64("image/png", PNG)
}

fn showing(media: impl IntoIterator<Item = Media>) -> Request {
    let parts = [Part::text("Describe this in a word.")]
        .into_iter()
        .chain(media.into_iter().map(Part::Media));
    request([Message::new(Role::User, parts)])
}

fn seeing(rig: Rig) -> Result<Rig, Halt> {
    let vision = rig.adapter.info().capabilities.vision;
    if vision { Ok(rig) } else { Err(Halt::Skip("the model takes no images".into())) }
}

/// `media` must reach the model once, wherever the dialect has to put it.
async fn delivers(rig: &Rig, request: Request, media: &Media) -> Checked {
    rig.ask(request).await?;
    let is_it =
        |sent: &Media| (sent.media_type(), sent.base64()) == (media.media_type(), media.base64());
    rig.check_sent(|sent| {
        let copies = parts(sent).map(|part| match part {
            Part::Media(sent) => usize::from(is_it(sent)),
            Part::ToolResult(ToolResult { content, .. }) => content
                .iter()
                .filter(|piece| matches!(piece, Content::Media(sent) if is_it(sent)))
                .count(),
            _ => 0,
        });
        same(&format!("copies of {media:?} sent"), copies.sum::<usize>(), 1)
    })
}

pub(super) async fn image_input(trial: Trial) -> Checked {
    let rig = seeing(trial.play_or_live(always("Red.")).await?)?;
    delivers(&rig, showing([pixel()]), &pixel()).await
}

pub(super) async fn image_tool_result(trial: Trial) -> Checked {
    let rig = seeing(trial.play_or_live(always("Red skies.")).await?)?;
    for is_error in [false, true] {
        let content = vec![Content::text("A map."), Content::Media(pixel())];
        let history = [
            QUESTION.into(),
            calling(&["call_1", "call_2"]),
            ToolResult { call_id: "call_1".into(), content, is_error }.into(),
            ToolResult::new("call_2", "Sunny.").into(),
        ];
        delivers(&rig, with_tools(history), &pixel()).await?;
    }
    Ok(())
}

pub(super) async fn pdf_input(trial: Trial) -> Checked {
    let rig = seeing(trial.play(always("Blank.")).await?)?;
    let pdf = Media::new("application/pdf", "%PDF-1.4\n%%EOF\n");
    delivers(&rig, showing([pdf.clone()]), &pdf).await
}

pub(super) async fn image_limits(trial: Trial) -> Checked {
    const LARGE: u64 = 4_000_000;
    let rig = seeing(trial.play(always("Red.")).await?)?;
    let limits = rig.adapter.info().capabilities;
    let (count, bytes) = (limits.max_images, limits.max_request_bytes);
    let large = Media::from_base64("image/png", PNG[..12].to_owned() + &"A".repeat(LARGE as usize));
    for (what, media, names) in [
        ("type", vec![Media::new("image/x-unheard-of", "?")], vec!["image/x-unheard-of".into()]),
        ("count", vec![pixel(); count as usize + 1], vec![count.to_string()]),
        ("size", vec![large; (bytes / LARGE) as usize + 1], vec![bytes.to_string(), "MB".into()]),
    ] {
        let reply = rig.adapter.stream(showing(media)).await;
        let error =
            error_of(&reply).map_err(|_| Halt::Fail(format!("no error past the {what} limit")))?;
        let typed = matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::ContextOverflow);
        let named = names.iter().any(|name| error.message.replace(',', "").contains(name));
        require!(typed && named, "the error does not name the {what} limit, {}: {error}", names[0]);
    }
    Ok(())
}
