units += {'stages_image': files(
  'annotations.cc',
  'center_crop.cc',
  'decode_image.cc',
  'geometry.cc',
  'image_transform.cc',
  'mixup.cc',
  'normalize.cc',
  'random_flip.cc',
  'random_resized_crop.cc',
  'resize.cc',
  'soft_labels.cc',
)}
