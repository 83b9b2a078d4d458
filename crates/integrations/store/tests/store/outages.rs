//! PostgreSQL behind a proxy of the test's own, which breaks connections.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use hames::prelude::*;
use hames_store::SqlStore;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    place::{Place, decide, decisions},
    statuses::agent,
};

#[derive(Default)]
struct Faults {
    /// Whether every connection is closed as soon as it is used.
    is_down: AtomicBool,
    /// How many more writes of records are passed on, and never acknowledged.
    lost_acks: AtomicUsize,
}

async fn behind_proxy(place: &Place) -> (SqlStore, Arc<Faults>) {
    let server = place.url.split(['@', '/']).nth(3).unwrap().to_owned();
    let (listener, faults) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Faults>::default());
    let url = place.url.replace(&server, &listener.local_addr().unwrap().to_string())
        + "&sslmode=disable";
    let shared = faults.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(&server).await.unwrap(), shared.clone()));
        }
    });
    (SqlStore::open(url).await.unwrap(), faults)
}

async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    faults: Arc<Faults>,
) -> std::io::Result<()> {
    let (mut up, mut down, mut loses_ack) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let sent = &up[..read?];
                if sent.is_empty() || faults.is_down.load(SeqCst) {
                    return Ok(());
                }
                loses_ack = String::from_utf8_lossy(sent).contains("INSERT INTO hames_records")
                    && faults.lost_acks.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
                server.write_all(sent).await?;
            }
            read = server.read(&mut down) => match read? {
                length if length == 0 || loses_ack => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_whose_acknowledgement_is_lost_lands_once() {
    let place = Place::postgres().await;
    let (store, faults) = behind_proxy(&place).await;
    faults.lost_acks.store(2, SeqCst);

    decide(&store, "s", "once").await;

    assert_eq!(
        (faults.lost_acks.load(SeqCst), decisions(&store, "s").await),
        (0, vec!["once".into()])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_outage_of_five_seconds_fails_no_run() {
    let place = Place::postgres().await;
    let (store, faults) = behind_proxy(&place).await;
    let agent = agent(hames_eval::Turn::new().delay(Duration::from_millis(300)).text("Hello."));
    let runs = (0..40_u64).map(async |n| {
        tokio::time::sleep(Duration::from_millis(n * 25)).await;
        agent.run(&Session::open(store.clone(), n.to_string()).await.unwrap(), "Hi.").await.stop
    });
    let outage = async {
        for (wait, is_down) in [(500, true), (5000, false)] {
            tokio::time::sleep(Duration::from_millis(wait)).await;
            faults.is_down.store(is_down, SeqCst);
        }
    };

    assert_eq!(tokio::join!(join_all(runs), outage).0, vec![RunStop::Completed; 40]);
}
