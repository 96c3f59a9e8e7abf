// The bloom pass. It adds up blurred copies of the image from several mip levels, each twice as wide as the last.

uniform sampler2D light;

// Samples a mip level with a cubic B-spline filter, made of four bilinear samples, so that its texels do not show.
vec3 blurred(vec2 at, int level) {
    vec2 size = vec2(max(textureSize(light, 0) >> level, 1));
    vec2 cell = floor(at * size - 0.5), f = at * size - 0.5 - cell, g = 1.0 - f;
    vec2 w1 = 2.0 / 3.0 - f * f * (1.0 - 0.5 * f), w3 = f * f * f / 6.0;
    vec2 near = g * g * g / 6.0 + w1, far = 1.0 - near;
    vec2 low = (cell - 0.5 + w1 / near) / size, high = (cell + 1.5 + w3 / far) / size;
    float lod = float(level);
    return near.y * mix(textureLod(light, low, lod), textureLod(light, vec2(high.x, low.y), lod), far.x).rgb
         + far.y * mix(textureLod(light, vec2(low.x, high.y), lod), textureLod(light, high, lod), far.x).rgb;
}

vec3 shade(vec2 at) {
    vec3 sum = vec3(0.0);
    for (int level = 2; level <= 6; level++) sum += blurred(at, level);
    return 0.06 * sum;
}
