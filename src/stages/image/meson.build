units += {'stages_image': files(
  'annotations.cc',
  'decode_image.cc',
  'geometry.cc',
  'image_transform.cc',
  'normalize.cc',
  'random_flip.cc',
)}
