package textmatch

const (
	sketchBits = 1024
	// A query may be a single character, which so has to rule out most texts alone.
	bitsPerChar, bitsPerPair = 4, 1
)

// Sketch is a Bloom filter of the characters, and pairs of them, in some short texts. It rules out
// most texts without reading them.
type Sketch [sketchBits / 64]uint64

// SketchOf returns the sketch of the texts.
func SketchOf(texts ...string) (sketch Sketch) {
	for _, text := range texts {
		previous := uint64(0)
		for _, r := range Fold(text) {
			sketch.mark(uint64(r), bitsPerChar)
			if previous != 0 {
				sketch.mark(previous<<32|uint64(r), bitsPerPair)
			}
			previous = uint64(r)
		}
	}
	return sketch
}

// SketchOfAnything returns the sketch that rules out no query.
func SketchOfAnything() (sketch Sketch) {
	for i := range sketch {
		sketch[i] = ^uint64(0)
	}
	return sketch
}

func (s *Sketch) mark(key uint64, bits int) {
	for range bits {
		key = (key ^ key>>29) * 0x9e3779b97f4a7c15
		bit := key >> 32 % sketchBits
		s[bit/64] |= 1 << (bit % 64)
	}
}

// MayContain is false only if none of the sketch's texts [Contains] the query's.
func (s *Sketch) MayContain(query *Sketch) bool {
	for i, wanted := range query {
		if wanted != 0 && wanted&^s[i] != 0 {
			return false
		}
	}
	return true
}
