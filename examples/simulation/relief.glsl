// Shows the catalyst as a lit relief, cropped to fill the target.

uniform sampler2D field;
uniform vec2 size;

vec3 shade(vec2 at) {
    vec2 texels = vec2(textureSize(field, 0)), stretch = size / texels;
    at = 0.5 + (at - 0.5) * stretch / max(stretch.x, stretch.y);

    float height = texture(field, at).g;
    vec2 ahead = vec2(texture(field, at + vec2(1.0, 0.0) / texels).g, texture(field, at + vec2(0.0, 1.0) / texels).g);
    vec3 normal = normalize(vec3(height - ahead, 0.09));
    float lit = max(dot(normal, normalize(vec3(-0.5, 0.6, 0.7))), 0.0);

    vec3 coral = mix(vec3(1.3, 0.1, 0.08), vec3(2.2, 0.9, 0.2), smoothstep(0.22, 0.4, height));
    vec3 color = mix(vec3(0.002, 0.02, 0.05), coral, smoothstep(0.14, 0.27, height));
    return expose(color * (0.15 + lit * lit) + 2.0 * height * pow(lit, 30.0));
}
