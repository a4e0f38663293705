//! Columns of string views become arrays exactly when Arrow's own check passes.

use arcweld::columns::to_array;
use arcweld_ir::{Buffer, Column, Layout};
use datafusion::arrow::array::{StringViewArray, make_view};
use datafusion::arrow::datatypes::DataType;

const CHARACTERS: [&str; 6] = ["a", "b", "\0", "é", "€", "😀"];

#[test]
fn text_is_accepted_just_where_arrow_accepts_it() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0, 0]);
    for case in 0..4000 {
        let text: String = (0..20).map(|_| CHARACTERS[random.usize(..CHARACTERS.len())]).collect();
        let mut data = text.clone().into_bytes();
        let mut cut = || match random.usize(..=text.len()) {
            anywhere if case % 4 == 0 => anywhere,
            near => text.floor_char_boundary(near),
        };
        let mut ends = [0, cut(), cut(), text.len()];
        ends.sort_unstable();
        let view = |[start, end]: &[usize; 2]| make_view(&data[*start..*end], 0, *start as u32);
        let mut views: Vec<u128> = ends.array_windows().map(view).collect();
        match case % 4 {
            1 => views[random.usize(..3)] ^= 1 << random.u32(..128),
            2 => data[random.usize(..text.len())] ^= 1 << random.u32(..8),
            _ => {}
        }
        let expected = StringViewArray::try_new(views.clone().into(), vec![data.clone().into()], None);
        let bytes: Vec<u8> = views.iter().flat_map(|view| view.to_le_bytes()).collect();
        let column = Column::new(Layout::Views([Buffer::from(data)].into()), bytes.into(), 0, 3).unwrap();
        let found = to_array(&column, &DataType::Utf8View);
        assert_eq!(found.is_ok(), expected.is_ok(), "{text:?} as {views:x?}");
        if let (Ok(found), Ok(expected)) = (&found, &expected) {
            assert_eq!(&**found, expected);
        }
        outcomes[usize::from(found.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|count| *count > 1000), "{outcomes:?}");
}
