//! `ringmesh::File`.

use std::fs;

use ringmesh::{Basic, Datatype, ErrorKind, File, Order, testing};

#[test]
fn columns_are_written_together_and_read_as_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("nfs:table");
    fs::write(&path, [9; 1000]).unwrap();
    testing::run(3, |world| {
        let (rank, mut file) = (world.rank(), File::create(&world, &path)?);
        file.write_at(&(rank as u8), rank)?;
        file.set_view(3, &Datatype::subarray(&[3, 3], &[3, 1], &[0, rank], Order::C, Basic::U16.datatype())?)?;
        file.write_at_all(&[0, 3, 6].map(|row| row + rank as u16), 0)?;
        file.close()?;

        let (file, mut row) = (File::open(&world, &path)?, [u16::MAX; 4]);
        assert_eq!(file.size()?, 21);
        assert_eq!(file.read_at_all(&mut row, 3 + 6 * rank)?, if rank == 2 { 6 } else { 8 });
        assert_eq!(row[..3], [0, 1, 2].map(|column| 3 * rank as u16 + column));
        Ok(())
    });
    assert_eq!(fs::read(&path).unwrap()[..7], [0, 1, 2, 0, 0, 1, 0]);
}

#[test]
fn errors_name_the_call_and_the_file_and_reach_all_ranks() {
    let folder = tempfile::tempdir().unwrap();
    testing::run(2, |world| {
        let error = File::open(&world, folder.path().join("absent")).unwrap_err();
        let text = error.to_string();
        assert!(error.kind() == ErrorKind::System && text.contains("File::open") && text.contains("absent"), "{text}");

        let mut file = File::update(&world, folder.path().join("data"))?;
        let stride = if world.rank() == 0 { 2 } else { -2 };
        let error = file.set_view(0, &Datatype::vector(2, 1, stride, Basic::U8.datatype())?).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
        file.write_at_all(&1u8, world.rank())?;
        file.sync()?;
        file.close()
    });
}
