//! The illustrator's tools. Their order and overlap are declared here, not asked of the model.

use std::time::Duration;

use hames::{Media, RepairContext, prelude::*, session::Tagged, tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    canvas::Canvas,
    render::{Ground, render},
    studio::Studio,
};

const PRICE: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(60);

/// Tells the user what you are about to draw, and why.
#[tool(read_only, priority = 1)]
pub(crate) async fn explain(plan: String) -> String {
    format!("The user has read: {plan}")
}

/// Draws a new image and shows it to you. Several in one reply are drawn at the same time.
#[tool(idempotent, concurrency_safe = |_| true, repair = fill_size, timeout = PATIENCE)]
pub(crate) async fn draw(
    /// A whole SVG document with a `viewBox`. Shapes, paths and gradients only: no text and no images.
    svg: String,
    /// Pixels on the longer side.
    #[schemars(range(min = 16, max = 1024))]
    size: u32,
    studio: Dep<Studio>,
    context: &ToolContext,
) -> Result<ToolOutput, BoxError> {
    context.update_state(|last: &mut LastSize| last.0 = Some(size))?;
    paint(svg, Ground::Blank(size), &studio, context).await
}

/// Paints a layer over an image, making a new one. Several in one reply are painted in order.
#[tool(idempotent, repair = fill_image, timeout = PATIENCE)]
pub(crate) async fn edit(
    /// The image to paint over. Give 0 for the one made by the call before this, in the same reply.
    image: i64,
    /// The layer: an SVG document as for `draw`, with the same `viewBox`.
    svg: String,
    studio: Dep<Studio>,
    context: &ToolContext,
) -> Result<ToolOutput, BoxError> {
    paint(svg, Ground::Image(studio.canvas.png(image).await?), &studio, context).await
}

/// Marks an image as finished work, which you will always be able to see.
#[tool(repair = fill_image)]
pub(crate) async fn accept(
    /// The image. Give 0 for the one made by the call before this, in the same reply.
    image: i64,
    studio: Dep<Studio>,
    context: &ToolContext,
) -> Result<String, BoxError> {
    let png = Media::new("image/png", studio.canvas.png(image).await?);
    context.accept_artifact(format!("image {image}"), png);
    Ok(format!("Accepted image {image}."))
}

/// Reserves the price, renders, and then settles or reverses. With the same key, a second run pays nothing.
async fn paint(
    svg: String,
    ground: Ground,
    studio: &Studio,
    context: &ToolContext,
) -> Result<ToolOutput, BoxError> {
    let (session, key) = (context.session_id(), context.idempotency_key());
    studio.wallet.reserve(&session, &key, PRICE).await?;
    let png = match tokio::task::spawn_blocking(move || render(&svg, ground)).await? {
        Ok(png) => png,
        Err(fault) => {
            studio.wallet.reverse(&session, Some(&key)).await?;
            return Err(fault);
        }
    };
    let mut payment = studio.wallet.settle(&key).await?;
    let image = Canvas::add(&mut payment, &key, &png).await?;
    payment.commit().await?;

    let output = ToolOutput::new(format!("Image {image}")).with_details(json!({ "image": image }));
    Ok(output.with_media(Media::new("image/png", png)))
}

#[derive(Default, Serialize, Deserialize)]
struct LastSize(Option<u32>);

impl Tagged for LastSize {
    const TAG: &str = "studio.last_size";
}

/// If the model omits the size, the one that this session used last is filled in.
fn fill_size(input: &mut Value, context: &RepairContext<'_>) -> Result<(), BoxError> {
    if input["size"].is_null() {
        input["size"] = context.state::<LastSize>()?.0.unwrap_or(512).into();
    }
    Ok(())
}

/// The model cannot know the number of an image that the same reply makes.
fn fill_image(input: &mut Value, context: &RepairContext<'_>) -> Result<(), BoxError> {
    if input["image"].is_null() || input["image"] == 0 {
        let before =
            context.siblings().iter().rfind(|it| matches!(&*it.call.name, "draw" | "edit"));
        let made = before.and_then(|it| it.output.details.get("image"));
        input["image"] = made.ok_or("the call before this made no image; give a number")?.clone();
    }
    Ok(())
}
