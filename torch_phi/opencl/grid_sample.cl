// Element (n, c, h, w) of a tensor is lane c % 4 of the texel at column c / 4 * W + w, row n * H +
// h. Coordinate k of point (n, h, w) is lane h % 4 of the texel at column h / 4 * 2 + k, row n * W
// + w. A work item reads two texels of the grid, and writes four rows of four channels.

#define ZEROS 0
#define BORDER 1
#define REFLECTION 2

__constant sampler_t kExact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;

// From normalised coordinates to pixels, within a few pixels of the image whatever they are.
float4 positions(float4 coordinates, int length, int padding, int aligned) {
  const float last = length - 1, edge = aligned ? 0.0f : -0.5f;
  const float radius = 0.5f * (aligned ? last : length);
  float4 p = fma(coordinates + 1.0f, (float4)radius, (float4)edge);
  if (padding == REFLECTION) {
    const float4 phase = fmod(fabs(p - edge), 4.0f * radius);
    p = select((float4)0.0f, fmin(phase, 4.0f * radius - phase) + edge, isfinite(p));
  }
  // fmax turns NaN into the lower bound.
  return padding == ZEROS ? fmin(fmax(p, -2.0f), last + 2.0f) : fmin(fmax(p, 0.0f), last);
}

// The texels beside a plane belong to other channels or images, so taps there must not be read.
float4 tap(__read_only image2d_t input, int2 corner, int2 size, int2 pixel, float weight) {
  if (weight == 0.0f || any(pixel < 0) || any(pixel >= size)) return 0.0f;
  return weight * read_imagef(input, kExact, corner + pixel);
}

__kernel void grid_sample(__read_only image2d_t input, __read_only image2d_t grid,
                          __write_only image2d_t output, int width, int height, int out_width,
                          int out_height, int nearest, int padding, int aligned) {
  const int column = get_global_id(0), four_rows = get_global_id(1), n = get_global_id(2);
  const int2 size = (int2)(width, height), corner = (int2)(column / out_width, n) * size;
  const int2 point = (int2)(2 * four_rows, n * out_width + column % out_width);
  float xs[4], ys[4];
  vstore4(positions(read_imagef(grid, kExact, point), width, padding, aligned), 0, xs);
  vstore4(positions(read_imagef(grid, kExact, point + (int2)(1, 0)), height, padding, aligned), 0,
          ys);

  for (int i = 0; i < 4 && 4 * four_rows + i < out_height; ++i) {
    const float2 position = nearest ? rint((float2)(xs[i], ys[i])) : (float2)(xs[i], ys[i]);
    const int2 cell = convert_int2(floor(position));
    const float2 far = position - floor(position), near = 1.0f - far;
    const float4 value = tap(input, corner, size, cell, near.x * near.y) +
                         tap(input, corner, size, cell + (int2)(1, 0), far.x * near.y) +
                         tap(input, corner, size, cell + (int2)(0, 1), near.x * far.y) +
                         tap(input, corner, size, cell + (int2)(1, 1), far.x * far.y);
    write_imagef(output, (int2)(column, n * out_height + 4 * four_rows + i), value);
  }
}
