use futures_util::future::join_all;
use std::sync::Arc;
use tmc_engine::{ARCHIVE_BYTES, Archive};

pub async fn one_of_many_rivals_replaces_the_configuration(archive: Arc<dyn Archive>) {
    assert_eq!(archive.read(0).await.unwrap(), None);
    for (from, to) in [(0, 4), (4, 5)] {
        let won = join_all((0..4).map(|rival| archive.replace(from, to, vec![rival; 9].into()))).await;
        let winners = Vec::from_iter((0..4).filter(|rival| *won[usize::from(*rival)].as_ref().unwrap()));
        assert_eq!((winners.len(), archive.read(from).await.unwrap()), (1, Some((to, vec![winners[0]; 9].into()))));
        assert_eq!(archive.read(to).await.unwrap(), None);
    }
    let largest = bytes::Bytes::from(vec![0xff; ARCHIVE_BYTES]);
    assert!(archive.replace(5, 6, largest.clone()).await.unwrap());
    assert!(archive.read(0).await.unwrap() == Some((6, largest)));
}
